"""What PyTorch's loaders show of an epoch's length."""

from __future__ import annotations

import operator
import sys
import weakref
from typing import Any

from .. import _steps
from .._holders.classes import definitions
from .._loops import Pass
from .._native import library
from .._passive import address, builtin_length, fields, number
from .._plan import guard, measures, planner
from . import dynamo, patch, pytorch_model

# A dataset may draw the epoch's samples when it is asked for its length. So memvigil never asks, and notes
# what the job and torch are told. By the sampler's address.
_told_lengths: dict[int, tuple[weakref.ref[Any], int]] = {}


def _note_length(sampler: Any, length: object) -> None:
    if type(length) is int and definitions(type(sampler), "__weakref__"):
        key = address(sampler)
        _told_lengths[key] = weakref.ref(sampler, guard(lambda _: _told_lengths.pop(key, None))), length


def _index_sampler(loader: Any) -> Any:
    batches = fields(loader).get("batch_sampler")
    return fields(loader).get("sampler") if batches is None else batches


def _length(sampler: Any) -> int | None:
    data, parts = sys.modules["torch"].utils.data, fields(sampler)
    measure = next(iter(definitions(type(sampler), "__len__")), None)
    if measure is data.BatchSampler.__len__:
        rows, size = _length(parts.get("sampler")), parts.get("batch_size")
        if rows is not None and type(size) is int:
            return (rows + (0 if parts.get("drop_last") is True else size - 1)) // size
    if measure is data.DistributedSampler.__len__ or measure is data.WeightedRandomSampler.__len__:
        return int(number(parts.get("num_samples")) or 0) or None
    if measure is data.SubsetRandomSampler.__len__ and (rows := builtin_length(parts.get("indices"))):
        return rows
    return (
        _told_lengths[address(sampler)][1] if address(sampler) in _told_lengths else builtin_length(sampler)
    )


def _length_of_loader(loader: object) -> int | None:
    is_loader = issubclass(type(loader), sys.modules["torch"].utils.data.DataLoader)
    return _length(_index_sampler(loader)) if is_loader else None


def _on_iterate(iterator: Any, /, *_args: Any, **_kwargs: Any) -> None:
    # A later loader may be for evaluation.
    if _steps.owner != b"transformers" and library().steps_taken() == 0:
        pytorch_model.set_user_batch(fields(fields(iterator).get("_index_sampler")).get("batch_size"))
    planner.follow(
        Pass(
            iterator,
            length=lambda its: _length(fields(its).get("_index_sampler")),
            position=lambda its: fields(its)["_num_yielded"],
        )
    )


def _hook_lengths(data: Any) -> None:
    @guard
    def on_range(indices: Any, sampler: Any, /) -> None:
        if type(indices) is type(iter(range(0))):
            _note_length(sampler, operator.length_hint(indices))

    patch.on_result(data.SequentialSampler, "__iter__", on_range)
    patch.on_result(data.RandomSampler, "num_samples", guard(lambda count, its: _note_length(its, count)))
    patch.on_result(
        data.DataLoader, "__len__", guard(lambda count, its: _note_length(_index_sampler(its), count))
    )
    measures.append(_length_of_loader)


def install(torch: Any) -> None:
    data = torch.utils.data
    _hook_lengths(data)
    for name in ("__init__", "_reset"):  # persistent workers' iterator is only reset
        patch.after(data.dataloader._BaseDataLoaderIter, name, guard(dynamo.unless_tracing(_on_iterate)))
