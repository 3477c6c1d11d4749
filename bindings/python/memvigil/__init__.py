"""Catches memory leaks in a training job, and names the line and the variable."""

from . import _hooks

_hooks.install()
