"""--checkpoint-and-stop in Hugging Face's Trainer and in Lightning. Each saves in its own way."""

from __future__ import annotations

from typing import Any

from .._checkpoint import Stopper, tensor_bytes
from .._native import library
from . import patch


class _TrainerStopper(Stopper):
    def save_bytes(self, trainer: Any) -> int:
        # The weights are copied to be written. The optimizer's state goes out one tensor at a time.
        return 2 * tensor_bytes(trainer.model.parameters())

    def position(self, trainer: Any) -> int | None:
        return None if trainer.control.should_training_stop else int(trainer.state.global_step)

    def world_size(self, trainer: Any) -> int:
        return int(trainer.args.world_size)

    def save(self, trainer: Any) -> str:
        trial = trainer._trial
        trainer._save_checkpoint(trainer.model_wrapped, trial)
        trainer.callback_handler.on_save(trainer.args, trainer.state, trainer.control)
        folder = f"{trainer._get_output_dir(trial=trial)}/checkpoint-{trainer.state.global_step}"
        return f"{folder}. Resume with train(resume_from_checkpoint=True)"


class _LightningStopper(Stopper):
    def save_bytes(self, loop: Any) -> int:
        # The whole checkpoint is built in memory, in a buffer that grows by copying.
        states = (state for optimizer in loop.trainer.optimizers for state in optimizer.state.values())
        moments = (value for state in states if isinstance(state, dict) for value in state.values())
        return 2 * (tensor_bytes(loop.trainer.lightning_module.parameters()) + tensor_bytes(moments))

    def position(self, loop: Any) -> int | None:
        trainer = loop.trainer
        is_last = loop.batch_progress.is_last_batch and trainer.current_epoch + 1 == trainer.max_epochs
        if (
            loop._should_accumulate()
            or trainer.should_stop
            or is_last
            or trainer.global_step == trainer.max_steps
        ):
            return None
        return int(loop._batches_that_stepped)

    def world_size(self, loop: Any) -> int:
        return int(loop.trainer.world_size)

    def save(self, loop: Any) -> str:
        # Under Slurm, Lightning resumes from a file of this name by itself.
        trainer = loop.trainer
        path = trainer.strategy.broadcast(
            trainer._checkpoint_connector.hpc_save_path(trainer.default_root_dir)
        )
        trainer.save_checkpoint(path)
        trainer.strategy.checkpoint_io.teardown()  # waits for a write in the background
        return f'{path}. Resume with fit(..., ckpt_path="hpc")'


def install_transformers(module: Any) -> None:
    if library().wants_checkpoint():
        stopper = _TrainerStopper()
        patch.before(module.Trainer, "train", stopper.reset)
        # Before an evaluation that is due, for which there may be no room.
        patch.take_part(module.Trainer, "_maybe_log_save_evaluate", patch.Moment.BEFORE, stopper.at_step)


def install_lightning(module: Any) -> None:
    if library().wants_checkpoint():
        stopper = _LightningStopper()
        patch.before(module.loops._FitLoop, "run", stopper.reset)
        patch.take_part(
            module.loops._TrainingEpochLoop, "on_advance_end", patch.Moment.AFTER, stopper.at_step
        )
