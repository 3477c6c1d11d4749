# /// script
# requires-python = "==3.9.*"
# dependencies = ["tensorboardX==1.4", "protobuf==3.20.3", "numpy==1.22.4"]
# ///
"""https://github.com/lanpa/tensorboardX/pull/250

Cause: closing a SummaryWriter does not end its thread, and a sweep makes one writer for each trial.
Verdict: threads grow by one a trial. Control: tensorboardX==2.6.2.
"""

import threading
import time

from tensorboardX import SummaryWriter

for trial in range(400):
    with SummaryWriter(f"sweep/{trial}") as writer:  # BLAME
        writer.add_scalar("loss", 1 / (1 + trial), 0)
    time.sleep(0.04)
print(threading.active_count(), "threads")
