"""A race that shows in a few children of a thousand."""

import shutil
import subprocess
import sys

from harness import Harness


def test_children_that_load_libraries_with_thread_local_data_all_live(tmp_path):
    """They cross the 62 slots of glibc's first table, where a thread started within dlopen aborts."""
    source = b"__thread char data[64]; char* get(void) { return data; }"
    subprocess.run(
        ["gcc", "-xc", "-shared", "-fPIC", "-", "-o", tmp_path / "tls.so"], input=source, check=True
    )
    for number in range(68):
        shutil.copy(tmp_path / "tls.so", tmp_path / f"tls{number}.so")
    watched = Harness(tmp_path)
    script = watched.script(
        """
        import ctypes, os, time
        for number in range(56):
            ctypes.CDLL(f"./tls{number}.so")
        died = 0
        for _ in range(15):
            for _ in range(100):
                if os.fork() == 0:
                    time.sleep(1.6)
                    for number in range(56, 68):
                        ctypes.CDLL(f"./tls{number}.so")
                    os._exit(0)
            died += sum(os.wait()[1] != 0 for _ in range(100))
        print(died)
        """
    )
    assert watched.run(sys.executable, script).stdout == "0\n"
