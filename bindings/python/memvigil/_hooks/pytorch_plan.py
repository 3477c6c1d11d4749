"""What PyTorch's loaders and learning-rate schedulers show of the job's length."""

from __future__ import annotations

import functools
import operator
from typing import Any

from .._loops import Counter, Pass
from .._plan import guard, planner
from . import dynamo, patch

# Not LinearLR and its kin, whose length is that of a warm-up.
_TOTALS = {"OneCycleLR": "total_steps", "CosineAnnealingLR": "T_max", "PolynomialLR": "total_iters"}

_batches_yielded = operator.attrgetter("_num_yielded")


def _has_plain_length(sampler: Any) -> bool:
    """A sampler of the job's may find its length by shuffling, and so change what the job computes."""
    length = getattr(type(sampler), "__len__", None)
    if not str(getattr(length, "__module__", "")).startswith(("torch.", "accelerate.")):
        return type(sampler) in (list, tuple, range)
    inner = (vars(sampler).get(name) for name in ("sampler", "batch_sampler"))
    return all(_has_plain_length(each) for each in inner if each is not None)


def _length(sampler: Any) -> int | None:
    try:
        return len(sampler) if _has_plain_length(sampler) else None
    except (TypeError, NotImplementedError):
        return None


def _on_iterate(iterator: Any, /, *_args: Any, **_kwargs: Any) -> None:
    planner.follow(Pass(iterator, _length(iterator._index_sampler), _batches_yielded))


def _total_of(scheduler: Any) -> object:
    fields = vars(scheduler)
    if (name := _TOTALS.get(type(scheduler).__name__)) is not None:
        return fields.get(name)
    rule = next(iter(fields.get("lr_lambdas") or ()), None)  # as Hugging Face's schedules are made
    return rule.keywords.get("num_training_steps") if isinstance(rule, functools.partial) else None


def _on_scheduler_step(scheduler: Any, /, *_args: Any, **_kwargs: Any) -> None:
    fields, loop = vars(scheduler), planner.loop_of(scheduler)
    # Its constructor takes the first step.
    if (
        fields.get("_step_count") == 1
        and isinstance(total := _total_of(scheduler), (int, float))
        and total < 2**53
    ):
        planner.follow(loop := Counter(scheduler, total))
    position = fields.get("last_epoch")
    if isinstance(loop, Counter) and isinstance(position, (int, float)) and loop.advance(position):
        planner.refresh_soon()


def install(torch: Any) -> None:
    for name in ("__init__", "_reset"):  # persistent workers' iterator is only reset
        patch.after(torch.utils.data.dataloader._BaseDataLoaderIter, name, dynamo.unseen(guard(_on_iterate)))
    patch.after(torch.optim.lr_scheduler.LRScheduler, "step", dynamo.unseen(guard(_on_scheduler_step)))
