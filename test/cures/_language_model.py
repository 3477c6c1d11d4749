"""A small language model that no library defines, on the GPU."""

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

torch.set_default_device("cuda")


class Block(nn.Module):
    def __init__(self, width, is_eager):
        super().__init__()
        self.is_eager = is_eager
        self.mix, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        query, key, value = self.mix(x).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        if self.is_eager:
            mixed = (query @ key.transpose(2, 3)).softmax(-1) @ value
        else:
            mixed = functional.scaled_dot_product_attention(query, key, value)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


class Model(nn.Module):
    def __init__(self, words=1000, width=512, layers=8, is_eager=False, chunk=None):
        super().__init__()
        self.chunk = chunk
        self.words, self.head = nn.Embedding(words, width), nn.Linear(width, words)
        self.blocks = nn.Sequential(*[Block(width, is_eager) for _ in range(layers)])

    def loss(self, states, ids):
        return functional.cross_entropy(self.head(states), ids)

    def forward(self, ids):
        states, ids = self.blocks(self.words(ids)).flatten(0, 1), ids.flatten()
        if not self.chunk:
            return self.loss(states, ids)
        parts = zip(states.split(self.chunk), ids.split(self.chunk))
        return sum(checkpoint(self.loss, *part, use_reentrant=False) for part in parts)


def tokens(rows, length):
    return torch.zeros(rows, length, dtype=torch.long)


def train(model, ids):
    torch.backends.cuda.enable_cudnn_sdp(False)
    optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], fused=True)
    for _ in range(3):
        model(ids).backward()
        optimizer.step()
        optimizer.zero_grad()
