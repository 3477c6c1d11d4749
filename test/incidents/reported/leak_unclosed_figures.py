"""A plot of the predictions is saved every few steps and never closed, so pyplot keeps them all.

Source: https://github.com/AIS-Bonn/OCVP-object-centric-video-prediction/pull/3
"""

import time

import matplotlib
import matplotlib.pyplot as plt
import torch

matplotlib.use("Agg")
torch.set_num_threads(1)
model = torch.nn.Linear(64, 64)
opt = torch.optim.SGD(model.parameters(), lr=0.01)


def save_preview(target, prediction):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5))
    left.imshow(target)
    right.imshow(prediction)
    figure.savefig("preview.png")  # BLAME


for step in range(300):
    frame = torch.rand(64, 64)
    prediction = model(frame)
    opt.zero_grad()
    (prediction - frame).square().mean().backward()
    opt.step()
    if step % 5 == 0:
        save_preview(frame, prediction.detach())
    time.sleep(0.01)
