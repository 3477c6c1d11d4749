"""A job reads a helper's JSON with stderr=STDOUT. The helper is healthy: it builds an index, prints it and exits."""

import json
import subprocess
import sys

HELPER = """
import json, time
index = {}
for shard in range(250):
    index[shard] = bytes([shard]) * (1 << 20)
    time.sleep(0.04)  # the download of one shard
print(json.dumps({"shards": len(index)}))
"""
open("helper.py", "w").write(HELPER)
output = subprocess.check_output([sys.executable, "helper.py"], stderr=subprocess.STDOUT, text=True)
print(repr(output))
print(json.loads(output))
