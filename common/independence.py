"""Finds out whether a function's answer for one event depends on the other events that it gets."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import UnsoundError

Rows = NDArray[np.int64]

ONE_FOR_ALL = "it gives one value for all events together; a sum over each event needs axis=1"
_SPREAD_EVENTS = 128
#: Sums in single precision, as in a user's network, round differently in batches of other sizes.
_TOLERANCE = 1e-4


def plain(answer: Any, rows: Rows | slice = slice(None)) -> Any:
    """Return the answers for these events as Python's own lists, dicts and numbers."""
    if isinstance(answer, Mapping):
        return {name: plain(each, rows) for name, each in answer.items()}
    if np.isscalar(answer):
        return answer
    return (np.array(answer, object) if isinstance(answer, list | tuple) else answer)[rows].tolist()


def _difference(first: Any, second: Any) -> tuple[Any, Any] | None:
    """Return the first two values that differ by more than rounding."""
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        first, second = list(first.values()), [second[name] for name in first]
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return next(filter(None, map(_difference, first, second)), None)
    if isinstance(first, float) and isinstance(second, float):
        is_close = math.isclose(first, second, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE**2)
        return None if is_close or (math.isnan(first) and math.isnan(second)) else (first, second)
    return None if first == second else (first, second)


def _parts(whole: Any, count: int) -> list[Rows]:
    """Return some events in reverse, and those with the extreme answers, each among its copies."""
    try:
        values = np.asarray(whole, np.float64).reshape(count)
        extremes = [values.argmin(), values.argmax()]
    except (TypeError, ValueError):  # lists or objects for each event
        extremes = [np.intp(0), np.intp(count - 1)]
    spread = np.arange(count)[:: -math.ceil(count / _SPREAD_EVENTS)]
    return [spread, *(np.array([row, row]) for row in set(extremes))]


def require_independent(whole: Any, count: int, answer_for: Callable[[Rows], Any]) -> None:
    """Compare `whole`, the answer for all `count` events, with the answers for parts of them."""
    for rows in _parts(whole, count):
        try:
            among_all, in_part = plain(whole, rows), plain(answer_for(rows))
        except Exception:  # it proves nothing, and a malformed answer is named elsewhere
            continue
        if isinstance(in_part, list) and len(in_part) != len(rows):
            continue
        if found := _difference(among_all, in_part):
            if np.isscalar(whole):
                raise UnsoundError(ONE_FOR_ALL)
            shown = [
                f"{each:.6g}" if isinstance(each, float) else f"{each!s:.40}" for each in found
            ]
            raise UnsoundError(
                f"its value for an event depends on the other events, or on chance: one gets "
                f"{shown[0]} among {count} events and {shown[1]} among {len(rows)}. Write a mean "
                "or a maximum over events as a fixed number, and draw random numbers with noise()"
            )
