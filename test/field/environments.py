"""The field cases, and for each the Python environment that its script asks for, installed from the locks."""

import fcntl
import hashlib
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import tomllib

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
UV = ROOT / ".venv/bin/uv"
CASES = tomllib.loads((HERE / "cases.toml").read_text())
# harm-pickle looks for our name in its pickles, which hold paths.
ENVIRONMENTS = Path(os.environ.get("FIELD_ENVIRONMENTS", Path.home() / ".cache/field-environments"))


class Request(NamedTuple):
    python: str
    packages: tuple[str, ...]

    def __str__(self) -> str:
        """Its key in the lock."""
        return " ".join([self.python, *self.packages])


def source_of(case: dict) -> str:
    return (HERE / "jobs" / case["job"]).read_text()


def request_of(case: dict) -> Request:
    """What the script's inline metadata asks for."""
    block = re.search(r"# /// script\n(.*?)# ///", source_of(case), re.S)
    wants = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])) if block else {}
    python = case.get("python") or re.search(r"3\.\d+", wants.get("requires-python", "3.11"))[0]
    return Request(python, tuple(sorted(wants.get("dependencies", []))))


def all_requests() -> list[Request]:
    return sorted(set(map(request_of, CASES.values())))


def locked_packages(request: Request) -> list[str]:
    return tomllib.loads((ROOT / "locks/field.toml").read_text())[str(request)] if request.packages else []


def interpreter(version: str) -> Path:
    """A Python of that version from pyenv, or else from conda-forge."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    if found := sorted(pyenv.glob(f"versions/{version}.*/bin/python")):
        return found[-1]
    prefix = ENVIRONMENTS / f"python{version}"
    subprocess.run([ROOT / "scripts/conda-environment", prefix.name, prefix], check=True)
    return prefix / "bin/python"


def environment(case: dict) -> Path:
    request = request_of(case)
    packages = locked_packages(request)
    venv = ENVIRONMENTS / hashlib.sha1(repr((request.python, packages)).encode()).hexdigest()[:12]
    ENVIRONMENTS.mkdir(parents=True, exist_ok=True)
    with open(ENVIRONMENTS / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (venv / "ready").exists():
            subprocess.run([UV, "venv", "-q", "--clear", "-p", interpreter(request.python), venv], check=True)
            if packages:
                pins = venv / "lock.txt"
                pins.write_text("\n".join(packages))
                install = [UV, "pip", "install", "-q", "--system-certs", "--no-deps", "-p", venv]
                subprocess.run([*install, "-r", pins, "--build-constraints", pins], check=True)
            (venv / "ready").touch()
    return venv
