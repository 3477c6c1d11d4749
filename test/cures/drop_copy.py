# gpu: 4000
"""A copy of the state, made before training, takes the room that a step lacks."""

import copy

from _advice import advised
from _language_model import Model, tokens, train

model = Model(width=2048, layers=13)
initial = copy.deepcopy(model.state_dict())
if advised("no spare copy"):
    del initial
train(model, tokens(1, 128))
