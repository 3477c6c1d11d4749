"""--log-to-trainer: figures and alerts for the loggers that Trainer or Lightning has, whenever the job logs."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from .. import _api
from .._guard import Function, warn
from .._native import library
from . import patch

_FIGURES = ("live_bytes", "resident_bytes", "limit_bytes", "active_findings")
_NOTE = "-note"


def _figures() -> dict[str, float]:
    """Devices have theirs only once they are used."""
    numbers = _api.snapshot().as_dict(prefix="")
    return {
        f"memvigil/{name}": value
        for name, value in numbers.items()
        if name in _FIGURES or (name.startswith("device") and name != "device_bytes")
    }


class _Relay:
    """A logger is the job's code, so it runs outside the shield. Its failure ends only this feature."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        self._has_failed = False
        self._trainer: Callable[[], Any] = lambda: None

    def listener(self, act: Function) -> Function:
        def listen(*args: Any, **kwargs: Any) -> None:
            try:
                if not self._has_failed:
                    act(*args, **kwargs)
            except Exception as error:
                self._has_failed = True
                warn(f"dropped --log-to-trainer, and the job goes on: {type(error).__name__}: {error}")

        return listen

    def remember(self, trainer: Any) -> None:
        self._trainer = weakref.ref(trainer)

    def send_alerts(self, send: Callable[[Any, str, str], None], with_notes: bool = False) -> None:
        """`send` gets the trainer, a name and the text. An alert goes again when it gains its holder.

        A leak that is far from the limit is a note until exit, when the loggers are closed. So the notes
        that are active go when training ends.
        """
        trainer = self._trainer()
        for finding in _api.findings() if trainer is not None else ():
            key = f"{finding.id} {finding.holder is None}"
            is_alert = finding.severity == "alert"
            if (is_alert or (with_notes and finding.active)) and f"{key} {is_alert}" not in self._told:
                self._told.add(f"{key} {is_alert}")
                name = f"memvigil/{len(self._told)}-{finding.kind}{'' if is_alert else _NOTE}"
                send(trainer, name, str(finding))


def _send_text(name: str, text: str, step: int, board: Any, log_file: Any, run: Any) -> None:
    """To TensorBoard's writer, MLflow's artifacts and W&B's run, where each is there."""
    if board is not None:
        # It reads Markdown, in which an indented block stays as it is.
        board.add_text(name, "".join(f"    {line}\n" for line in text.splitlines()), step)
        board.flush()
    if log_file is not None:
        log_file(text, f"{name}.txt")
    if run is not None:
        run.summary[name] = text
        if not name.endswith(_NOTE):
            run.alert(title=name, text=text[:4000])


def _loggers_of(handler: Any) -> list[Any]:
    """Not the progress bar, nor the job's own callbacks."""
    return [
        callback
        for callback in handler.callbacks
        if any(base.__module__.startswith("transformers.integrations") for base in type(callback).__mro__)
    ]


def install_transformers(module: Any) -> None:
    if not library().logs_to_trainer():
        return
    relay = _Relay()

    def send(handler: Any, name: str, text: str) -> None:
        for logger in _loggers_of(handler):
            mlflow, wandb = getattr(logger, "_ml_flow", None), getattr(logger, "_wandb", None)
            log_file = mlflow.log_text if mlflow and mlflow.active_run() else None
            board, run = getattr(logger, "tb_writer", None), wandb and wandb.run
            _send_text(name, text, library().steps_taken(), board, log_file, run)

    def on_log(handler: Any, args: Any, state: Any, control: Any, *_: Any, **__: Any) -> None:
        if state.is_world_process_zero:
            relay.remember(handler)
            figures = _figures()
            for logger in _loggers_of(handler):
                logger.on_log(args, state, control, model=handler.model, logs=dict(figures))
            relay.send_alerts(send)

    def on_begin(handler: Any, _args: Any, state: Any, *_: Any, **__: Any) -> None:
        if state.is_world_process_zero:
            relay.remember(handler)

    patch.take_part(module.CallbackHandler, "on_train_begin", patch.Moment.AFTER, relay.listener(on_begin))
    patch.take_part(module.CallbackHandler, "on_log", patch.Moment.AFTER, relay.listener(on_log))
    at_end = relay.listener(lambda *_, **__: relay.send_alerts(send, with_notes=True))
    patch.take_part(module.CallbackHandler, "on_train_end", patch.Moment.BEFORE, at_end)
    # For a job that dies of the alert.
    patch.take_part(module.Trainer, "train", patch.Moment.FINALLY, at_end)


def install_lightning(module: Any) -> None:
    if not library().logs_to_trainer():
        return
    relay = _Relay()

    def send(trainer: Any, name: str, text: str) -> None:
        for logger in trainer.loggers:
            kinds, experiment = {base.__name__ for base in type(logger).__mro__}, logger.experiment
            board = experiment if "TensorBoardLogger" in kinds else None
            log_file = (
                functools.partial(experiment.log_text, logger.run_id) if "MLFlowLogger" in kinds else None
            )
            _send_text(
                name,
                text,
                library().steps_taken(),
                board,
                log_file,
                experiment if "WandbLogger" in kinds else None,
            )

    def on_batch_end(loop: Any, *_: Any, **__: Any) -> None:
        trainer = loop.trainer
        if not trainer.is_global_zero:
            return
        relay.remember(trainer)
        if trainer.loggers and not loop._should_accumulate() and trainer._logger_connector.should_update_logs:
            figures = _figures()
            for logger in trainer.loggers:
                logger.log_metrics(dict(figures), step=loop._batches_that_stepped)
            relay.send_alerts(send)

    loops = module.loops
    patch.take_part(
        loops._TrainingEpochLoop, "on_advance_end", patch.Moment.BEFORE, relay.listener(on_batch_end)
    )
    at_end = relay.listener(lambda *_, **__: relay.send_alerts(send, with_notes=True))
    patch.take_part(loops._FitLoop, "run", patch.Moment.FINALLY, at_end)
