"""Steps of a PyTorch loop whose optimizer no hook sees: its weights change between two backward passes."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

from .. import _steps
from .._guard import warn

_MOST_NODES = 64
_MOST_WEIGHTS = 1024
# Where an optimizer should tell of steps: the passes before weights are looked at, and then the changes.
_USUAL_ACCUMULATION = 16
_CHANGES_TO_BE_SURE = 32


def _nearest_weight(outputs: Any) -> Any:
    nodes: deque[Any] = deque(getattr(output, "grad_fn", None) for output in outputs)
    for _ in range(_MOST_NODES):
        if not nodes:
            break
        if type(node := nodes.popleft()).__name__ == "AccumulateGrad":
            return node.variable
        if node is not None:
            nodes.extend(earlier for earlier, _ in node.next_functions if earlier is not None)
    return None


class BackwardPasses:
    def __init__(self) -> None:
        self.since_step = 0  # of an optimizer
        self.expects_optimizer = False
        self._versions: dict[
            int, int
        ] = {}  # by the weight's id, since swap_tensors refuses one with a weakref
        self._rounds = _steps.Rounds()
        self._changes = 0
        self._has_warned = False

    def on_pass(self, outputs: Any, /, *_args: Any, accumulate_grad: bool = False, **_kwargs: Any) -> None:
        if self.since_step == 0 and self._versions:
            self._versions, self._changes = {}, 0
        self.since_step += 1
        is_early = self.expects_optimizer and self.since_step <= _USUAL_ACCUMULATION
        if is_early or not accumulate_grad or _steps.owner is not None or not self._has_stepped(outputs):
            return
        self._changes += 1
        if self.expects_optimizer and not self._has_warned:
            if self._changes < _CHANGES_TO_BE_SURE:
                return
            self._has_warned = True
            warn(
                "the weights change, but the hook on PyTorch's optimizers has gone quiet, "
                "so steps are now counted from backward passes. Call memvigil.step() to be exact"
            )
        _steps.mark(b"torch")

    def _has_stepped(self, outputs: Any) -> bool:
        torch = sys.modules["torch"]
        with torch._C.DisableTorchFunction():
            weight = _nearest_weight(outputs)
            # Beside an optimizer, another tensor that changes is more likely an adversarial input.
            if weight is None or (self.expects_optimizer and torch.nn.Parameter not in type(weight).__mro__):
                return False
            key, version = id(weight), weight._version
        if len(self._versions) >= _MOST_WEIGHTS:
            self._versions.clear()
        has_changed = version > self._versions.get(key, version)
        self._versions[key] = version
        return has_changed and self._rounds.begins_with(key)
