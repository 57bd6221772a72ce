"""Calls an item's functions, and refuses answers that would silently give a wrong number."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ...common.blame import cause_of, line_of
from ...common.errors import DefinitionError
from ..definition import builtin
from ..definition.items import Item, Variable
from ..errors import InputError
from .kernels import Indices
from .kinematics import Array


@contextmanager
def blaming(item: Item, function: Callable[..., Any]) -> Iterator[None]:
    """Names the line of a user's item. What goes wrong in one of ours is the input file's fault."""
    try:
        with np.errstate(all="ignore"):  # the answer is checked instead
            yield
    except MemoryError:
        raise
    except Exception as error:
        if Path(item.origin[0]).parent == Path(builtin.__file__).parent:
            raise InputError(f"{item}: {cause_of(error)}") from error
        code = getattr(inspect.unwrap(function), "__code__", None)
        files = {item.origin[0], getattr(code, "co_filename", "")}
        raise item.fault(cause_of(error), line_of(error, files)) from error


def _one_each(answer: Any, count: int) -> NDArray[Any]:
    if isinstance(answer, bool | int | float | np.number | np.bool_):
        raise DefinitionError(
            "it gives one value for all events together; a sum over each event needs axis=1"
        )
    values = ak.Array(answer)
    if values.fields or values.ndim != 1:
        raise DefinitionError(f"it must give one number for each event, not {values.type.content}")
    if len(values) != count:
        raise DefinitionError(f"it gives {len(values)} values for {count} events")
    if values.layout.is_option and (missing := ak.sum(ak.is_none(values))):
        raise DefinitionError(
            f"it gives None for {missing} of {count} events; say what they get with ak.fill_none"
        )
    return numbers(values)


def numbers(values: ak.Array) -> NDArray[Any]:
    column: NDArray[Any] = np.asarray(ak.to_numpy(values))
    if column.dtype.kind not in "biuf":
        raise DefinitionError(f"it must give numbers, not {values.type.content}")
    if column.dtype.kind == "f" and (bad := np.isnan(column).sum()):
        raise DefinitionError(f"it gives NaN {bad} time(s)")
    return column


def values_of(item: Item, function: Variable, events: ak.Array) -> NDArray[Any]:
    if not len(events):
        return np.empty(0, bool)
    with blaming(item, function):
        return _one_each(function(events), len(events))


def finite_values_of(item: Item, function: Variable, events: ak.Array) -> Array:
    values = values_of(item, function, events).astype(np.float64)
    with blaming(item, function):
        if bad := np.sum(np.abs(values) > np.finfo(np.float32).max):
            raise DefinitionError(f"it gives an infinite value {bad} time(s)")
    return values


def factors_of(item: Item, function: Variable, events: ak.Array) -> Array:
    """A plain number is the factor of every event."""

    @wraps(function)
    def for_each(events: ak.Array) -> Any:
        answer = function(events)
        return np.full(len(events), answer) if type(answer) in (int, float) else answer

    return finite_values_of(item, for_each, events)


def condition_of(item: Item, function: Variable, events: ak.Array) -> NDArray[np.bool_]:
    values = values_of(item, function, events)
    if values.dtype != bool:
        raise item.fault("it gives numbers, where True or False is needed; are bounds missing?")
    return values


def entries_of(item: Item, function: Variable, events: ak.Array) -> tuple[Indices, NDArray[Any]]:
    """Of a variable with any number of values for each event: their events, and the values."""
    if not len(events):
        return np.empty(0, np.int64), np.empty(0)
    with blaming(item, function):
        values = ak.Array(function(events))
        if values.fields or len(values) != len(events):
            raise DefinitionError(f"it must give numbers for each event, not {values.type}")
        owner, _ = ak.broadcast_arrays(ak.Array(np.arange(len(events))), values)
        owner, values = (ak.flatten(each, axis=None) for each in (owner, values))
        return np.asarray(ak.to_numpy(owner), np.int64), numbers(values)
