# /// script
# requires-python = "==3.11.*"
# dependencies = ["loguru==0.7.3"]
# ///
"""https://github.com/Delgan/loguru/issues/506

Cause: each task adds a log file of its own, and none is removed.
Verdict: descriptors grow with each task, towards the usual limit of 1,024.
"""

import os
import resource
import time

from loguru import logger

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
logger.remove()
for fold in range(450):
    logger.add(f"logs/fold{fold}.log", level="WARNING")  # BLAME
    logger.info("fold {} is done", fold)
    time.sleep(0.035)
print(len(os.listdir("/proc/self/fd")), "descriptors")
