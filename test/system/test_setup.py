"""The locks cover their pins, and the set-up installs nothing else, and stops at the first failure."""

import os
import re
import shutil
import subprocess

import pytest
import tomllib
from field.environments import all_requests, locked_packages
from harness import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PIN = re.compile(r"[\w.-]+==[\w.]+( ; [\w .'()<>=!*]+)?")


def lines_of(name):
    return [line for line in (ROOT / name).read_text().splitlines() if not line.startswith("#")]


def table_of(name):
    return tomllib.loads((ROOT / name).read_text())


BUILD_TOOLS = table_of("pyproject.toml")["build-system"]["requires"]


def unmet(wanted, lock):
    versions = {}
    for pin in map(Requirement, lock):
        versions.setdefault(canonicalize_name(pin.name), []).extend(one.version for one in pin.specifier)
    return [
        str(one)
        for one in map(Requirement, wanted)
        if not any(one.specifier.filter(versions.get(canonicalize_name(one.name), [])))
    ]


def test_locks_cover_their_pins():
    pins = lines_of("requirements-dev.txt")
    assert not unmet(pins, lines_of("locks/dev.txt"))
    assert not unmet(lines_of("examples/requirements.txt"), lines_of("locks/demo.txt"))
    assert not unmet([pin for pin in pins if pin.startswith("scikit-build-core")], BUILD_TOOLS)
    for request in all_requests():
        assert not unmet(request.packages, locked_packages(request)), request
    for name, wanted in table_of("requirements-conda.toml").items():
        wanted = [re.sub(r"=(.*)", r"==\1.*", one) for one in wanted]
        lock = [
            line
            for line in lines_of(f"locks/conda/{name}.txt")
            if re.fullmatch(r"[a-z].*==[\d.]+(rc\d)?", line)
        ]
        assert not unmet(wanted, lock), name


def test_locks_agree_where_they_share_an_environment():
    """scripts/demo and scripts/wheel use the .venv of the tests."""
    dev = lines_of("locks/dev.txt")
    tools = [pin for pin in map(Requirement, BUILD_TOOLS) if not pin.marker or pin.marker.evaluate()]
    assert not unmet([*lines_of("locks/demo.txt"), *map(str, tools)], dev)


def test_locks_hold_only_names_and_versions():
    pins = [*BUILD_TOOLS, *(pin for lock in table_of("locks/field.toml").values() for pin in lock)]
    for path in (ROOT / "locks").rglob("*.*"):
        header, *lines = path.read_text().splitlines()
        assert header == "# Written by scripts/lock."
        assert not [line for line in lines if "/" in line], path
        pins += lines if path.suffix == ".txt" else []
    assert not [pin for pin in pins if not PIN.fullmatch(pin)]


def set_up(folder, failing):
    """Runs a copy of scripts/setup with tools that only log their calls. Those that match `failing` fail."""
    for name in ["scripts", "locks"]:
        shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
    for path in ROOT.glob("apt-packages*.txt"):
        shutil.copy(path, folder)
    tools = folder / ".venv/bin"
    for made in [tools, folder / ".venv/old-glibc"]:
        made.mkdir(parents=True, exist_ok=True)
    for name in ["apt-get", "dpkg-query", "dpkg", "install", "python3", "pip", "uv", "micromamba", "cmake"]:
        (tools / name).write_text(f'#!/bin/sh\necho "{name} $*" | tee -a "$CALLS" | grep -qv "$FAILING"\n')
    (tools / "sudo").write_text('#!/bin/sh\nexec "$@"\n')
    for tool in tools.iterdir():
        tool.chmod(0o755)
    calls = folder / "calls"
    calls.write_text("")
    env = {"PATH": f"{tools}:{os.defpath}", "CALLS": str(calls), "FAILING": failing}
    setup = subprocess.Popen(
        folder / "scripts/setup", env=env, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    _, said = setup.communicate()
    with pytest.raises(ProcessLookupError):  # nothing is left running
        os.killpg(setup.pid, 0)
    return setup.returncode, said, calls.read_text().splitlines()


@pytest.mark.parametrize(
    ("failing", "words"),
    [
        ("apt-get update", "update apt's lists"),
        ("apt-get install", "install the system packages binutils"),
        ("python3 -m venv", "make .venv"),
        ("pip install --quiet --no-deps uv==", "install uv"),
        ("uv pip install", "install the Python packages of locks/dev.txt"),
        ("apt-get download", "unpack promtool"),
        ("micromamba create", "install an old glibc"),
    ],
)
def test_a_failed_install_stops_the_set_up_and_is_tried_again(tmp_path, failing, words):
    status, said, calls = set_up(tmp_path, failing)
    assert status == 1
    assert said.splitlines()[-1].startswith(f"setup: could not {words}")
    assert calls[-1].startswith(failing)
    assert not [call for call in calls if call.startswith("cmake")]

    status, said, calls = set_up(tmp_path, "nothing fails")
    assert (status, said) == (0, "")
    assert any(call.startswith(failing) for call in calls)
    assert calls[-1].startswith("cmake --build")
