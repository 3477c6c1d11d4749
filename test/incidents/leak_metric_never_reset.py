"""A ranking metric stores every score it is shown and reset() is never called."""

import time

import torch

torch.set_num_threads(1)


class TopFive:
    def __init__(self):
        self.reset()

    def reset(self):
        self.scores, self.labels = [], []

    def update(self, logits, labels):
        self.scores.append(logits.detach().softmax(-1))  # BLAME
        self.labels.append(labels)
        return (self.scores[-1].topk(5).indices == labels[:, None]).any(1).float().mean()


model = torch.nn.Linear(32, 3000)
opt = torch.optim.Adam(model.parameters())
metric = TopFive()
for epoch in range(5):
    for step in range(50):
        x, y = torch.randn(128, 32), torch.randint(3000, (128,))
        logits = model(x)
        opt.zero_grad()
        torch.nn.functional.cross_entropy(logits, y).backward()
        opt.step()
        accuracy = metric.update(logits, y)
        time.sleep(0.03)
    print(epoch, accuracy.item())
