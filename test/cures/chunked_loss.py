# gpu: 6000
"""One row has more logits than fit."""

from _advice import advised
from _language_model import Model, tokens, train

chunk = advised(r"a chunked loss, over ([\d,]+) tokens", "0").replace(",", "")
train(Model(words=100_000, chunk=int(chunk)), tokens(1, 6000))
