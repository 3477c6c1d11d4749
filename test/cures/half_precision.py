# gpu: 4000
"""Weights, gradients and state in float32 are a fifth too large."""

import torch
from _advice import advised
from _language_model import Model, tokens, train

if advised("weights in bfloat16"):
    torch.set_default_dtype(torch.bfloat16)
train(Model(width=2048, layers=18), tokens(1, 128))
