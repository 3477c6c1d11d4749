"""64 idle workers within a budget of 160 tasks, as a container's pids limit gives. Needs root."""

import os
import resource
import time

import memvigil

memvigil.step()
memvigil.step()
os.setgid(54321)
os.setuid(54321)
resource.setrlimit(resource.RLIMIT_NPROC, (160, 160))
read, write = os.pipe()
workers = []
for _ in range(64):
    if (pid := os.fork()) == 0:
        os.close(write)
        os.read(read, 1)
        os._exit(0)
    workers.append(pid)
    time.sleep(0.05)
os.close(write)
for pid in workers:
    os.waitpid(pid, 0)
