"""Fails CI when a training step leaks.

pytest examples/test_training_loop.py
"""

import pytest
import torch
from memvigil.testing import LeakError, assert_no_leak


class Loop:
    def __init__(self, detach: bool) -> None:
        self.detach = detach
        self.model = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1))
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.held_out = torch.randn(64, 64)
        self.validation_losses: list[object] = []

    def step(self) -> None:
        self.optimizer.zero_grad()
        self.model(torch.randn(64, 64)).square().mean().backward()
        self.optimizer.step()
        loss = self.model(self.held_out).square().mean()
        self.validation_losses.append(loss.item() if self.detach else loss)


def test_step_does_not_leak() -> None:
    assert_no_leak(Loop(detach=True).step)


def test_a_forgotten_item_call_would_be_caught() -> None:
    with pytest.raises(LeakError, match="validation_losses.*autograd graph"):
        assert_no_leak(Loop(detach=False).step)
