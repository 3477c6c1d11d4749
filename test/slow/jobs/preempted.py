"""Saves on SIGTERM and replaces itself by exec. It then resumes, and ends in a framework's exception."""

import os
import signal
import sys

import torch
import toy


def requeue(*_):
    torch.save([model.state_dict(), optimizer.state_dict()], "out/state.pt")
    os.execv(sys.executable, [sys.executable, __file__, "resume"])


model, optimizer = toy.problem()
signal.signal(signal.SIGTERM, requeue)
if sys.argv[1:]:
    for part, state in zip((model, optimizer), torch.load("out/state.pt")):
        part.load_state_dict(state)
for batch in toy.rows(400).split(8):
    toy.update(model, optimizer, batch)
print(toy.digest(model), flush=True)
if not sys.argv[1:]:
    signal.raise_signal(signal.SIGTERM)
torch.save(lambda: None, "unsaveable.pt")
