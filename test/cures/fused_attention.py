# gpu: 4000
"""One layer's attention scores for one row do not fit."""

from _advice import advised
from _language_model import Model, tokens, train

train(Model(is_eager=not advised("scaled_dot_product_attention")), tokens(1, 10_000))
