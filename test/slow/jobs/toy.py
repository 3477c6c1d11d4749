"""A small, seeded PyTorch problem that several jobs share."""

import hashlib

import torch

torch.set_num_threads(1)


def problem():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
    return model, torch.optim.AdamW(model.parameters())


def rows(count=128):
    return torch.randn(count, 64, generator=torch.Generator().manual_seed(1))


def loss(model, batch):
    return (model(batch) - batch[:, :1]).square().mean()


def update(model, optimizer, batch):
    loss(model, batch).backward()
    optimizer.step()
    optimizer.zero_grad()


def digest(model):
    return hashlib.sha256(b"".join(w.detach().numpy().tobytes() for w in model.parameters())).hexdigest()
