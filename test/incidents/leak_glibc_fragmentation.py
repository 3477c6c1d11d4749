"""Clips sorted by length are decoded, then shrunk in place to short summaries. Each summary
pins a hole just too small for later clips: live bytes stay nearly flat while RSS climbs."""

import time

import numpy as np

weights = np.zeros(16)
summaries = []


def decode(length):
    return np.ones(length, np.uint8)  # BLAME


for step in range(320):  # its growth speeds up, which takes about 10 s to be told
    clips = [decode(48_000 + step * 192) for _ in range(24)]
    for clip in clips:
        clip.resize(64, refcheck=False)  # BLAME
        summaries.append(clip)
    weights += 0.01 * (summaries[-1][:16] - weights)
    time.sleep(0.04)
print("live summary bytes", sum(s.nbytes for s in summaries))
