"""Hooks each framework once the job has imported it.

To add a hook, write a function that takes the imported module, and give it a row in HOOKS.
Its package must be in the list in _boot/sitecustomize.py.
"""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._guard import Function, guarded
from .._native import native
from .patch import Moment

# The job's module, and "module.function" in this package.
HOOKS = (
    ("torch", "pytorch.install"),
    ("torch", "pytorch_plan.install"),
    ("torch", "pytorch_model.install"),
    ("torch", "devices.install_torch"),
    ("torch._dynamo", "dynamo.install"),
    ("torch._dynamo", "pytorch.install_dynamo"),
    ("torch_xla", "pytorch.note_xla"),
    ("transformers.trainer", "transformers.install"),
    ("lightning.pytorch", "lightning.install"),
    ("pytorch_lightning", "lightning.install"),
    ("transformers.trainer", "checkpoint.install_transformers"),
    ("lightning.pytorch", "checkpoint.install_lightning"),
    ("pytorch_lightning", "checkpoint.install_lightning"),
    ("transformers.trainer", "loggers.install_transformers"),
    ("lightning.pytorch", "loggers.install_lightning"),
    ("pytorch_lightning", "loggers.install_lightning"),
    ("keras", "keras.install"),
    ("tf_keras", "keras.install"),
    ("fastai.learner", "fastai.install"),
    ("jax", "jax.install"),
    ("jax", "devices.install_jax"),
    ("optax", "jax.install_optax"),
    ("flax.nnx.training.optimizer", "jax.install_nnx"),
    ("orbax.checkpoint", "jax.install_orbax"),
)

_guard = guarded("the hooks on imports")
_pending: dict[str, list[str]] = {name: [hook for its, hook in HOOKS if its == name] for name, _ in HOOKS}


def _hook(name: str, module: ModuleType) -> None:
    for target in _pending.pop(name, ()):
        guarded(f"the {target.partition('.')[0]} hooks")(_call)(target, module)


def _call(target: str, module: ModuleType) -> None:
    file, _, function = target.partition(".")
    getattr(importlib.import_module(f"{__name__}.{file}"), function)(module)


class _HookingLoader:
    """Stands in for a module's loader until the module runs, and leaves no trace on it."""

    def __init__(self, name: str, loader: Any) -> None:
        self._name, self._loader = name, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    @property
    def exec_module(self) -> Function:
        step_aside, hook = _guard(self._step_aside), _guard(lambda module: _hook(self._name, module))
        listeners = [(Moment.BEFORE, step_aside, None), (Moment.AFTER, hook, None)]
        return native.hook(self._loader.exec_module, listeners)

    def _step_aside(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader


class _Finder(threading.local):
    asking = False  # another import hook may ask every finder in turn, as this one does

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        if name not in _pending or self.asking:
            return None
        self.asking = True
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self.asking = False
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _HookingLoader(name, spec.loader)  # type: ignore[assignment]
        return spec


FINDER = _Finder()


def install() -> None:
    if not native:
        return
    sys.meta_path.insert(0, FINDER)
    for name, _ in HOOKS:
        if (module := sys.modules.get(name)) is not None:
            _hook(name, module)
