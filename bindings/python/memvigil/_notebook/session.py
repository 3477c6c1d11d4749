"""Names cells, shows alerts in them, and gives the %memvigil magic."""

from __future__ import annotations

import linecache
import re
import sys
from typing import Any, ClassVar

from .. import _api
from .._callbacks import COURIER
from .._guard import guarded
from .._native import encode, library
from .._records import Finding
from . import keepers, reports

_guard = guarded("the notebook's hooks")
_CELL_NUMBER = re.compile(r"(?:In ?\[|<ipython-input-)(\d+)")
_SHARE_WORTH_TELLING = 0.05  # of a limit


class Session:
    _current: ClassVar[Session | None] = None

    @classmethod
    def of(cls, shell: Any) -> None:
        if cls._current is None or cls._current._shell is not shell:
            cls._current = cls(shell)

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._numbers: dict[str, int] = {}
        self._told_of_outputs = 0.0
        self._name_cells()
        shell.ast_transformers.append(self)
        shell.events.register(
            "post_run_cell", lambda result: self._after_cell(result)
        )  # it reads the signature
        shell.register_magic_function(self._magic, magic_name="memvigil")
        if not hasattr(shell, "kernel"):
            return
        # Most kernels show what is written to the descriptor, but some hosted ones send that to a log.
        if getattr(sys.stderr, "_should_watch", False):
            library().adopt_stderr()
        else:
            COURIER.subscribe(self._show)
        sys.stderr.write(reports.death_of_last_kernel(shell))

    def visit(self, tree: Any) -> Any:
        """The one public hook that comes after a cell has its file name, and before it runs."""
        self._name_cells()
        return tree

    def _label_of(self, path: str) -> str:
        compiler = self._shell.compile
        if hasattr(compiler, "format_code_name"):
            return str((compiler.format_code_name(path) or ("", path))[1])
        return path  # IPython 7 puts the number there

    @guarded("the names of cells")
    def _name_cells(self) -> None:
        for path, entry in list(linecache.cache.items()):
            found = _CELL_NUMBER.match(self._label_of(path))
            if found and len(entry) == 4 and self._numbers.get(path) != int(found[1]):
                self._numbers[path] = int(found[1])
                library().name_cell(encode(path), int(found[1]), encode("".join(entry[2])))

    @_guard
    def _show(self, finding: Finding) -> None:
        if finding.active and finding.severity == "alert":
            sys.stderr.set_parent(self._shell.parent_header)  # type: ignore[union-attr]  # or it goes to this thread's cell
            print(f"memvigil: {finding}", file=sys.stderr, flush=True)

    @_guard
    def _after_cell(self, result: Any) -> None:
        _api.disarm()  # a kernel that waits for its user has not stalled
        has_failed = result is not None and result.error_in_exec is not None
        if not has_failed and (result is None or result.result is None):
            return
        state = library().query("snapshot")
        if has_failed:
            found = keepers.kept_by_traceback(self._shell, state, _SHARE_WORTH_TELLING)
        else:
            found = keepers.kept_by_outputs(self._shell, state, _SHARE_WORTH_TELLING)
            if found and found.size < 2 * self._told_of_outputs:
                return
            self._told_of_outputs = found.size if found else 0
        if found:
            print(f"memvigil: {found.text}", file=sys.stderr)

    def _magic(self, line: str) -> None:
        """Shows memvigil's report on this kernel. With --html, it is the page with charts.

        `%memvigil free` drops the values that cells have shown, and the variables of the last error.
        """
        if line.strip() == "free":
            keepers.free(self._shell)
            return
        if line.split() not in ([], ["--all"], ["--html"]):
            raise sys.modules["IPython.core.error"].UsageError(
                "%memvigil takes --all, --html, free or nothing"
            )
        _api.flush()
        state = library().query("snapshot")
        reports.show(state, line.split())
        for find in (keepers.kept_by_outputs, keepers.kept_by_traceback):
            if found := find(self._shell, state, 0):
                print(f"\n{found.text}")
