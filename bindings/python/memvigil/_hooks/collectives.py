"""Reads PyTorch's Flight Recorder, when the library asks because the rank stands still, and at a failed exit."""

from __future__ import annotations

import atexit
import math
import sys
from json import dumps, loads
from typing import Any

from .._guard import guarded
from .._native import encode, library

_guard = guarded("the reading of collectives")

_DUMPS = {"gloo": "_dump_fr_trace", "nccl": "_dump_nccl_trace"}
_BEFORE_UNFINISHED = 384
_FROM_UNFINISHED = 128
_MOST_CALLS = 96  # that differ, on either side of the first unfinished one
_MOST_FRAMES = 64
_TYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
}

Entry = dict[str, Any]
Call = tuple[str, int, str, tuple[tuple[str, int, str], ...]]


def _dumps(with_entries: bool) -> dict[str, Any]:
    """By back end. They hold only plain values, so loading them runs no code."""
    c10d, pickle = sys.modules["torch._C._distributed_c10d"], sys.modules["pickle"]
    found = {backend: vars(c10d).get(name) for backend, name in _DUMPS.items()}
    return {name: pickle.loads(dump(with_entries, with_entries)) for name, dump in found.items() if dump}


def _call_of(entry: Entry) -> Call:
    operation = entry["profiling_name"].partition(":")[2].strip("_").removesuffix("_base")
    dtype = next(iter(entry.get("input_dtypes", ())), "")
    frames = entry.get("frames", ())[:_MOST_FRAMES]
    return (
        operation,
        sum(map(math.prod, entry["input_sizes"])),
        _TYPES.get(dtype, dtype.lower()),
        tuple((frame["filename"], frame["line"], frame["name"]) for frame in frames),
    )


def _leading(calls: list[Call]) -> list[Call]:
    seen: set[Call] = set()
    for count, call in enumerate(calls):
        seen.add(call)
        if len(seen) > _MOST_CALLS:
            return calls[:count]
    return calls


def _log_of(entries: dict[int, Entry]) -> dict[str, Any]:
    """The calls around the first that has not ended."""
    numbers = sorted(entries)
    ended = {number for number in numbers if entries[number]["state"] == "completed"}
    # Gloo in older releases only retires a call, as it does one that has failed.
    ended = ended or {number for number in numbers if entries[number]["retired"]}
    unfinished = next((number for number in numbers if number not in ended), 0)
    middle = unfinished or numbers[-1]

    def calls_in(span: range) -> list[Call]:
        end = next((count for count, number in enumerate(span) if number not in entries), len(span))
        return _leading([_call_of(entries[number]) for number in span[:end]])

    before = calls_in(range(middle - 1, middle - _BEFORE_UNFINISHED, -1))
    after = calls_in(range(middle, middle + _FROM_UNFINISHED))
    indexes: dict[Call, int] = {}
    sequence = [indexes.setdefault(call, len(indexes)) for call in before[::-1] + after]
    calls = [
        {
            "operation": operation,
            "elements": elements,
            "type": dtype,
            "stack": [{"file": file, "line": line, "function": name} for file, line, name in frames],
        }
        for operation, elements, dtype, frames in indexes
    ]
    return {"last": middle + len(after) - 1, "unfinished": unfinished, "sequence": sequence, "calls": calls}


def _logs_of(backend: str, dump: dict[str, Any]) -> list[dict[str, Any]]:
    groups: dict[tuple[str, str], dict[int, Entry]] = {}
    for entry in dump.get("entries", ()):
        if "collective_seq_id" in entry and not entry["is_p2p"]:
            # A coalesced call has an entry for each part, and then one for the whole.
            groups.setdefault(tuple(entry["process_group"]), {})[entry["collective_seq_id"]] = entry
    logs = []
    for (name, description), entries in groups.items():
        is_default = description == "default_pg"
        ranks = [] if is_default else loads(dump["pg_config"].get(name, {}).get("ranks", "[]"))
        group = {
            "group": f"{backend} {name} {min(ranks, default=0)}",
            "is_default": is_default,
            "ranks": ranks,
        }
        logs.append(group | _log_of(entries))
    return logs


@_guard
def _post() -> None:
    logs = [log for backend, dump in _dumps(True).items() for log in _logs_of(backend, dump)]
    library().post_collectives(encode(dumps(logs, ensure_ascii=False)))


@_guard
def _post_if_any_failed() -> None:
    statuses = [status for dump in _dumps(False).values() for status in dump.get("pg_status", {}).values()]
    if any(int(one["last_completed_collective"]) < int(one["last_enqueued_collective"]) for one in statuses):
        _post()


def offer() -> None:
    """Call when a process group has been made."""
    vars(sys)["_memvigil_collectives"] = _post
    for at_exit in (_post_if_any_failed, _close):
        atexit.unregister(at_exit)
        atexit.register(at_exit)
    library().offer_collectives(1)


@guarded("the end of the reading of collectives")
def _close() -> None:
    library().offer_collectives(0)
