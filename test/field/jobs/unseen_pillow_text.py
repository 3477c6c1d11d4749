# /// script
# requires-python = "==3.11.*"
# dependencies = ["pillow==10.1.0", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""https://github.com/python-pillow/Pillow/issues/7540

Cause: the font renderer keeps a reference to each mask that it draws. Here it makes training data for OCR.
Verdict: a leak inside `ImageDraw.text`, that no variable holds. Control: pillow==10.2.0.
"""

import random
import time

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

font = ImageFont.load_default(size=300)


def render(text):
    page = Image.new("L", (2048, 384))
    ImageDraw.Draw(page).text((0, 0), text, fill=255, font=font)  # BLAME
    return torch.tensor(np.asarray(page)[::16, ::16].flatten() / 255, dtype=torch.float32)


model = torch.nn.Linear(128 * 24, 10)
optimizer = torch.optim.Adam(model.parameters())
for step in range(1, 451):
    digits = str(random.randrange(10**10, 10**11))
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(render(digits)), torch.tensor(int(digits[0]))).backward()
    optimizer.step()
    time.sleep(0.025)
print("true steps:", step)
