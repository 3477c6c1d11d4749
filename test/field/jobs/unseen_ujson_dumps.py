# /// script
# requires-python = "==3.9.*"
# dependencies = ["ujson==2.0.2", "setuptools", "setuptools-scm"]  # it has no wheel, and these build it
# ///
"""https://github.com/ultrajson/ultrajson/issues/392

Cause: `dumps` keeps a reference to each key of a dict that it writes.
Verdict: a leak of small objects, that no variable holds. Control: ujson==2.0.3.
"""

import resource
import time

import ujson

for batch in range(700):
    scores = {f"question {batch} of model {index}": index for index in range(2000)}  # BLAME
    line = ujson.dumps(scores)  # BLAME
    time.sleep(0.023)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, "MiB")
