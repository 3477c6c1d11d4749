# /// script
# requires-python = "==3.11.*"
# dependencies = ["spacy==3.8.7", "click"]
# ///
"""https://github.com/explosion/spaCy/issues/5083

Cause: spaCy interns every new token in the pipeline's vocabulary, for good.
Verdict: a leak in the call of `nlp`, kept by `nlp.vocab`. The cure is `nlp.memory_zone()`, as with --fixed.
"""

import contextlib
import random
import sys
import time

import spacy

nlp = spacy.blank("en")
zone = nlp.memory_zone if "--fixed" in sys.argv else contextlib.nullcontext
end, tokens = time.monotonic() + 20, 0
while time.monotonic() < end:
    posts = [f"order {random.getrandbits(48):x} was sent to user{random.getrandbits(32)}" for _ in range(200)]
    with zone():
        for doc in nlp.pipe(posts):  # BLAME
            tokens += len(doc)
print(tokens, "tokens")
