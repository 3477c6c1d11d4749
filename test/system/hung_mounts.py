"""A real mount that a test can hang: bindfs, whose server is stopped."""

import contextlib
import os
import signal
import subprocess

from live_jobs import wait_for


class Mount(contextlib.AbstractContextManager):
    """Shows `behind` at `path`. Requests that come while it hangs are never read by the server."""

    def __init__(self, path, behind=None):
        self.path, self.behind = path, behind or path.with_name(path.name + "-behind")
        self.behind.mkdir(exist_ok=True)
        self.path.mkdir()
        # One that is behind another must read every request, and not only the first.
        threads = ["--multithreaded"] if behind else []
        self._server = subprocess.Popen(
            ["bindfs", "-f", "--no-allow-other", *threads, self.behind, self.path]
        )
        wait_for(lambda: os.path.ismount(self.path) or self._server.poll() is not None)
        assert os.path.ismount(self.path), "bindfs needs /dev/fuse"

    def hang(self):
        """Between two requests, since the kernel lets no process end that waits for one which was read."""
        while True:
            self._server.send_signal(signal.SIGSTOP)
            os.waitpid(self._server.pid, os.WUNTRACED)
            if not self._is_in_use():
                return
            self.recover()
            wait_for(lambda: not self._is_in_use(), 1)

    def _is_in_use(self):
        tasks = f"/proc/{self._server.pid}/task"
        with contextlib.ExitStack() as files:
            calls = [
                files.enter_context(open(f"{tasks}/{task}/syscall")).read() for task in os.listdir(tasks)
            ]
        descriptors = f"/proc/{self._server.pid}/fd"
        paths = [os.readlink(f"{descriptors}/{number}") for number in os.listdir(descriptors)]
        return any(call.startswith("-1") for call in calls) or any(
            path.startswith(f"{self.behind}/") for path in paths
        )

    def recover(self):
        self._server.send_signal(signal.SIGCONT)

    def __exit__(self, *_):
        self.recover()
        subprocess.run(["fusermount3", "-uz", self.path], check=False)
        self._server.kill()
        self._server.wait()
