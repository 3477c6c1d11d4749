"""A sweep script gets Ctrl-C. Bash stops its loop only if the child died of SIGINT, as Python does."""

import os
import signal
import subprocess
import sys
import time

prefix = " ".join(sys.argv[1:])
loop = (
    f"for lr in 1 2 3; do echo $lr >>started; {prefix} {sys.executable} -c 'import time; time.sleep(3)'; done"
)
signal.signal(signal.SIGINT, signal.default_int_handler)
sweep = subprocess.Popen(["bash", "-c", loop], start_new_session=True, stderr=subprocess.DEVNULL)
time.sleep(1.5)
os.killpg(sweep.pid, signal.SIGINT)  # what a terminal does on Ctrl-C
sweep.wait()
started = open("started").read().split()
print("experiments started:", started)
sys.exit(started != ["1"])
