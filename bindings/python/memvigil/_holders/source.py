"""What a leak's stack and source text say about where it comes from. Pure functions."""

from __future__ import annotations

_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")


def names_in(text: str) -> list[str]:
    words = "".join(letter if letter.isalnum() or letter == "_" else " " for letter in text).split()
    return [word for word in words if not word[0].isdigit()]


def statement_at(source: str, line: int) -> str:
    """That line, counted from 0, and those that its open brackets take in."""
    text = ""
    for one in source.split("\n")[max(line, 0) :]:
        text += one.partition("#")[0] + "\n"
        if sum(map(text.count, "([{")) <= sum(map(text.count, ")]}")):
            break
    return text


def _has_dict_comprehension(source: str) -> bool:
    brackets = []
    for at, letter in enumerate(source):
        if letter in "([{":
            brackets.append(letter)
        elif letter in ")]}":
            del brackets[-1:]
        elif brackets[-1:] == ["{"] and source.startswith(" for ", at):
            return True
    return False


def _installed_package(file: str) -> str:
    for folder in _PACKAGE_FOLDERS:
        if folder in file:
            return file.rpartition(folder)[2].partition("/")[0].partition(".")[0]
    return ""


def _extension_module(file: str) -> str:
    name = file.rpartition("/")[2]
    return name.partition(".")[0] if ".cpython-" in name or ".abi3." in name else ""


class Origin:
    def __init__(self, statement: str, stack: list[tuple[str, str]], callers: str) -> None:
        """`stack` has files and functions, innermost first. `callers` is the source around the user's frames."""
        self.names = set(names_in(statement))
        installed = [package for file, _ in stack if (package := _installed_package(file))]
        modules = [module for file, _ in stack if (module := _extension_module(file))]
        # The classes of _sqlite3 call themselves sqlite3's.
        self.packages = {*installed, *modules, *(module.lstrip("_") for module in modules)} - {
            "ctypes",
            "_ctypes",
            "_cffi_backend",
            "memvigil",
        }
        self.package = next((one for one in reversed(installed) if one in self.packages), "")
        # Unlike a list, a dict that is still being built may be unknown even to the collector.
        self.may_be_gathering = _has_dict_comprehension(callers) or any(
            function == "<dictcomp>" for _, function in stack
        )
