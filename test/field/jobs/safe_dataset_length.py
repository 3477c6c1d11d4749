# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""A healthy, seeded job whose dataset draws the epoch's subset when it is asked for its length."""

import torch

torch.manual_seed(0)
rows = torch.randn(400, 16)


class Undersampled(torch.utils.data.Dataset):
    asked = 0

    def __len__(self):
        self.asked += 1
        self.chosen = torch.randperm(len(rows))[:100]
        return len(self.chosen)

    def __getitem__(self, index):
        return rows[self.chosen[index]]


dataset = Undersampled()
model = torch.nn.Linear(16, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(3):
    for batch in torch.utils.data.DataLoader(dataset, batch_size=10):
        optimizer.zero_grad()
        (model(batch) - 1).square().mean().backward()
        optimizer.step()
print("asked", dataset.asked, "weights", model.weight.sum().item())
