"""Whether one description of an interface keeps the promises of an earlier one.

A description is JSON. A mapping may gain keys, a list may grow at its end, and any other value must
stay. Three keys are special: `required` may only shrink, `lowest` only fall and `highest` only rise.
"""

from collections.abc import Iterator
from typing import Any

Description = dict[str, Any]


def breaks(released: Description, current: Description) -> list[str]:
    """Each broken promise, in words."""
    return list(_breaks(released, current, ()))


def _breaks(released: Any, current: Any, place: tuple[str, ...]) -> Iterator[str]:
    if isinstance(released, dict) and isinstance(current, dict):
        for key, value in released.items():
            if key in current:
                yield from _breaks(value, current[key], (*place, key))
            else:
                yield f"{' / '.join((*place, key))} is gone"
    elif not _is_kept(place[-1], released, current):
        yield f"{' / '.join(place)} was {released}, and is {current}"


def _is_kept(key: str, released: Any, current: Any) -> bool:
    if key == "required":
        return set(current) <= set(released)
    if key == "lowest":
        return bool(current <= released)
    if key == "highest":
        return bool(current >= released)
    if isinstance(released, list) and isinstance(current, list):
        return current[: len(released)] == released
    return bool(current == released)
