"""Predictions of shape [N, 1] meet targets of shape [N] in the full-set evaluation,
and the difference broadcasts to an N by N matrix."""

# BYTES: 4000000000000
import torch

torch.set_num_threads(1)
N = 1_000_000
features = torch.randn(N, 4)
targets = features.sum(1)
model = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(10):
    rows = torch.randint(N, (64,))
    opt.zero_grad()
    (model(features[rows]).squeeze(1) - targets[rows]).square().mean().backward()
    opt.step()

with torch.no_grad():
    residual = model(features) - targets  # BLAME
print(residual.square().mean())
