"""Tells the library what the model takes of each domain, so that a peak's parts are exact."""

from __future__ import annotations

from collections import defaultdict

from .._native import encode, library


class Size:
    def __init__(self) -> None:
        self.weights = self.gradients = self.state = self.state_present = 0


class Sizes(defaultdict[str, Size]):
    """By domain."""

    def __init__(self) -> None:
        super().__init__(Size)


_told: set[str] = set()


def tell(sizes: Sizes, optimizer: str) -> None:
    _told.update(sizes)
    for domain in tuple(_told):  # one that the model has left is told as empty
        size = sizes[domain]
        state = max(size.state, size.state_present)
        library().set_model(
            encode(domain), size.weights, size.gradients, state, size.state_present, encode(optimizer)
        )
