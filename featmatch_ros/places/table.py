"""`Table`: records whose fields can be read as whole arrays, and whose numbers outlast each other."""

from typing import Any

import numpy as np


class Table:
    """The number of a record that was removed is given to a later one."""

    def __init__(self, record: np.dtype[Any]) -> None:
        self.rows = np.zeros(16, record)
        self._is_used = np.zeros(16, bool)
        self._free: list[int] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, field: str) -> np.ndarray:
        """A view of one field, by number. Only the entries of `numbers` mean anything."""
        return self.rows[field]

    @property
    def numbers(self) -> np.ndarray:
        """Those [N] of all records."""
        return np.flatnonzero(self._is_used)

    def add(self, record: tuple[Any, ...] | np.void) -> int:
        """Store a record, and give its number."""
        number = self._free.pop() if self._free else self._count
        if number == len(self.rows):
            self.rows = np.concatenate([self.rows, np.zeros_like(self.rows)])
            self._is_used = np.concatenate([self._is_used, np.zeros_like(self._is_used)])
        self.rows[number], self._is_used[number] = record, True
        self._count += 1
        return number

    def remove(self, number: int) -> None:
        """Forget a record."""
        self._is_used[number] = False
        self._free.append(number)
        self._count -= 1
