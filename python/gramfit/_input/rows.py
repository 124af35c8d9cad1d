"""Rows that a solver can pass over again and again, wherever they are."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from gramfit._input.data import Data

_T = TypeVar("_T")


class Rows(Protocol):
    def sum(self, of_data: Callable[[Data], _T], add: Callable[[_T, _T], _T]) -> _T:
        """Add up a function of each block, with earlier blocks on the left. It may be pickled."""

    def through(self, change: Callable[[Data], Data]) -> "Rows":
        """The same rows, with each block changed as it is read."""


class Held(NamedTuple):
    """Rows in memory, which are one block."""

    data: Data

    def sum(self, of_data: Callable[[Data], _T], add: Callable[[_T, _T], _T]) -> _T:
        return of_data(self.data)

    def through(self, change: Callable[[Data], Data]) -> "Held":
        return Held(change(self.data))
