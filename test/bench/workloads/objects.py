"""Data preparation in pure Python: parse, tokenise, batch. Prints milliseconds in all."""

import json
import time

record = json.dumps({"id": 7, "text": "the quick brown fox jumps over the lazy dog " * 40})
start = time.perf_counter()
for _ in range(400):
    batch = [json.loads(record) for _ in range(64)]
    tokens = [[len(word) for word in row["text"].split()] for row in batch]
    json.dumps(tokens)
print(f"{(time.perf_counter() - start) * 1e3:.1f}")
