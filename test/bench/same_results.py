"""Runs test suites and programs that others wrote with and without the preload, and lists what differs.

Needs a Python with its own test package, NumPy and hypothesis. Programs that are not installed are left out.
"""

import argparse
import ctypes.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from overhead import BUILD, HERE

CPYTHON = [
    "threading",
    "thread",
    "fork1",
    "os",
    "signal",
    "mmap",
    "ctypes",
    "subprocess",
    "multiprocessing_fork",
]
NUMPY = ["multiarray", "memmap", "mem_policy", "umath"]
SOURCES = {
    "Churn.java": "class Churn { public static void main(String[] a) { var k = new java.util.HashMap<Integer, byte[]>();"
    " for (int i = 0; i < 3000000; i++) k.put(i % 20000, new byte[i % 9000]); System.out.println(k.size()); } }",
    "churn.go": 'package main\n// #include <stdlib.h>\nimport "C"\nfunc main() { done := make(chan int); for g := 0; g < 8; g++ {'
    " go func() { for i := 0; i < 2000000; i++ { C.free(C.malloc(C.size_t(i % 90000))) }; done <- 1 }() };"
    " n := 0; for g := 0; g < 8; g++ { n += <-done }; println(n) }",
    "churn.rs": "fn main() { let t: Vec<_> = (0..4).map(|_| std::thread::spawn(|| (0..400000usize).map(|i| vec![1u8; i % 90000].len())"
    '.sum::<usize>())).collect(); for h in t { println!("{}", h.join().unwrap()); } }',
}
PROGRAMS = {
    "java": "java Churn.java",
    "git": f"git clone -q --no-local {HERE.parents[1]} c && cd c && git gc -q --aggressive && git fsck && git log -p | cksum",
    "g++": f"g++ -O2 -std=c++20 -I{HERE.parents[1]}/lib -c {HERE.parents[1]}/lib/record/json.cc -o o && cksum o",
    "go": "GOCACHE=$PWD/cache go build churn.go && ./churn",
    "rustc": "rustc churn.rs && ./churn",
}


def run(command, preload):
    with tempfile.TemporaryDirectory() as folder:
        for name, source in SOURCES.items():
            Path(folder, name).write_text(source)
        environment = {**os.environ, "LD_PRELOAD": ":".join(preload), "MEMVIGIL_DIR": f"{folder}/run"}
        environment["LATE_LIBRARY"] = str(BUILD / "lib/libmemvigil.so")
        done = subprocess.run(
            command,
            shell=True,
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        outcomes = {"exit status": done.returncode}
        if (results := Path(folder, "results.xml")).exists():
            for case in ElementTree.parse(results).iter("testcase"):
                outcomes[f"{case.get('classname', '')} {case.get('name')}"] = sorted(
                    {child.tag for child in case} & {"failure", "error", "skipped"}
                )
        else:
            outcomes["output"] = done.stdout
        return outcomes, re.findall(r"^memvigil: \w+", done.stdout, re.MULTILINE)


def comparisons(python, library):
    """Yields a name, a command, and what is preloaded without and with memvigil."""
    for name in CPYTHON:
        yield f"cpython-{name}", f"{python} -m test --junit-xml $PWD/results.xml test_{name}", [], [library]
    for name in NUMPY:
        command = f"{sys.executable} -m pytest -q -m 'not slow' --junit-xml results.xml --pyargs numpy._core.tests.test_{name}"
        yield f"numpy-{name}", command, [], [library]
    for name, command in PROGRAMS.items():
        if shutil.which(name):
            yield name, command, [], [library]
    for name in ("tcmalloc", "jemalloc"):
        if allocator := ctypes.util.find_library(name):
            command = f"{python} -m test --junit-xml $PWD/results.xml test_threading test_fork1 test_mmap test_ctypes"
            yield f"{name}-second", command, [allocator], [library, allocator]
            yield f"{name}-first", command, [allocator], [allocator, library]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the comparisons whose names start so")
    parser.add_argument("--python", default=sys.executable, help="the CPython whose own tests are run")
    parser.add_argument("--late", action="store_true", help="load it by dlopen(), as `import memvigil` does")
    arguments = parser.parse_args()
    library = str(BUILD / ("jobs/liblate.so" if arguments.late else "lib/libmemvigil.so"))
    # A shell's background job ignores these, which hangs some of CPython's tests.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    total = 0
    for name, command, without, with_memvigil in comparisons(arguments.python, library):
        if not name.startswith(tuple(arguments.names) or ""):
            continue
        (bare, _), (watched, alerts) = run(command, without), run(command, with_memvigil)
        different = [key for key in bare | watched if bare.get(key) != watched.get(key)]
        total += len(different)
        print(
            f"{name}: {len(bare) - 1} results, exit status {bare['exit status']}, {len(different)} differ, {len(alerts)} alerts",
            flush=True,
        )
        for key in different:
            print(f"  {key}: {bare.get(key)!r:.300} became {watched.get(key)!r:.600}")
    return 1 if total else 0


if __name__ == "__main__":
    sys.exit(main())
