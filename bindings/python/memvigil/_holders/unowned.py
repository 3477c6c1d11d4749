"""An object of the job's, to which the search has no reference.

Other threads run between any two bytecodes, and a reference would delay a free, or fail NumPy's resize(). So
each reading finds the object anew, takes its steps in one native call, and must end in plain values.
"""

from __future__ import annotations

from .classes import is_stored_attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .native import Glance, Native, Step


class Unowned:
    __slots__ = ("_origin", "_route", "address", "kind", "native", "role", "scalar")

    def __init__(self, native: Native, origin: object, route: tuple[Step, ...], glance: Glance) -> None:
        self.native, self._origin, self._route = native, origin, route
        self.address, self.kind, self.role, self.scalar = glance

    def read(self, *steps: Step) -> Any:
        """None if the object has gone, or refuses a step."""
        return self.native.read(self._origin, (*self._route, (self.native.if_exactly, self.kind), *steps))

    def part(self, *steps: Step) -> Unowned | None:
        glance = self.read(*steps, self.native.glance)
        return glance and Unowned(self.native, self._origin, (*self._route, *steps), glance)

    def glances(self, *steps: Step) -> list[Glance]:
        """At the first items of the built-in iterable that the steps give."""
        return self.read(*steps, self.native.glance_at_items) or []

    def attribute(self, name: str) -> Unowned | None:
        """None if it is missing, or if reading it would run code. Asking for the __dict__ instead would make
        one, and leave the object larger and slower."""
        return self.part((object.__getattribute__, name)) if is_stored_attribute(self.kind, name) else None
