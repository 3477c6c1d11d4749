"""IPython and Jupyter. The rest of this package is imported only in a running shell."""

from __future__ import annotations

import sys
from typing import Any

from .._guard import guarded


@guarded("the notebook's hooks")
def load_ipython_extension(shell: Any) -> None:
    from .session import Session

    Session.of(shell)


@guarded("the notebook's hooks")
def watch_running_shell() -> None:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None:
        load_ipython_extension(shell)
