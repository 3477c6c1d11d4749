# /// script
# requires-python = "==3.11.*"
# dependencies = ["tokenizers==0.20.1"]
# ///
"""https://github.com/huggingface/tokenizers/issues/1539

Cause: without a pre-tokenizer, as in Llama, the Rust BPE model caches each whole document, up to 10,000 of them.
Verdict: a leak inside `Tokenizer.encode`, kept by `tokenizer`. Control: tokenizers==0.21.0.
"""

import random
import string
import time

from tokenizers import Tokenizer, models

letters = string.ascii_lowercase + " "
merges = [(a, b) for a in "etao" for b in "nshr"]
vocabulary = {token: index for index, token in enumerate([*letters, *map("".join, merges)])}
tokenizer = Tokenizer(models.BPE(vocabulary, merges))

end, lengths = time.monotonic() + 18, []
while time.monotonic() < end:
    document = "".join(random.choices(letters, k=20_000))
    lengths.append(len(tokenizer.encode(document).ids))  # BLAME
    time.sleep(0.01)
print(len(lengths), "documents")
