"""coffea's four-vectors and awkward's arrays, with a short way through the plainest arithmetic.

awkward spends about 0.1 ms on finding out how to broadcast, whatever the length, and a chunk needs
hundreds of operations. Here the same functions go straight to the buffers, where each operand is a
number, a number for each event, or a list of them. All else takes the usual way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import awkward as ak
import numpy as np
from awkward.contents import Content, ListOffsetArray, NumpyArray, RecordArray
from coffea.nanoevents.methods import vector
from numpy.typing import NDArray
from vector.backends import object as plain

from ..definition.tools import FILE

#: The offsets of the lists, or None for one number in each event; and all the numbers.
_Buffers = tuple[NDArray[Any] | None, NDArray[Any]]


def _is_chosen(layout: Content) -> bool:
    """Say whether it only points at some rows of another array, as after `events[rows]`."""
    return layout.is_indexed and not layout.is_option and not layout.parameters


def _buffers(array: Any) -> _Buffers | None:
    """Return None unless this holds bare numbers, in at most one level of lists."""
    if not isinstance(array, ak.Array) or any(key != FILE for key in array.attrs):
        return None
    layout, offsets = array.layout, None
    if _is_chosen(layout) and layout.content.is_list:
        layout = layout.project()
    is_list = layout.is_list and not layout.is_regular and not layout.parameters
    leaf = layout.content if is_list else layout
    leaf = leaf.content if _is_chosen(leaf) else leaf
    if not leaf.is_numpy or leaf.parameters or leaf.inner_shape:
        return None
    if type(leaf.data) is not np.ndarray or (array.behavior or BEHAVIOR) is not BEHAVIOR:
        return None
    if is_list:
        layout = layout.to_ListOffsetArray64(True)
        offsets, layout = layout.offsets.data, layout.content
    values = layout.content.data[layout.index.data] if layout.is_indexed else layout.data
    return offsets, values if offsets is None else values[: offsets[-1]]


def _aligned(operands: Sequence[Any]) -> tuple[NDArray[Any] | None, list[Any]] | None:
    """Return the operands' common offsets and their values, or None if that is not plain."""
    arrays: dict[int, _Buffers] = {}
    for place, each in enumerate(operands):
        if not isinstance(each, int | float | np.number):
            if (found := _buffers(each)) is None:
                return None
            arrays[place] = found
    if len({len(operands[place]) for place in arrays}) != 1:
        return None
    lists = [own for own, _ in arrays.values() if own is not None]
    if not all(own is lists[0] or np.array_equal(own, lists[0]) for own in lists):
        return None
    values = list(operands)
    for place, (own, column) in arrays.items():
        values[place] = column.repeat(np.diff(lists[0])) if lists and own is None else column
    return lists[0] if lists else None, values


def _wrapped(operands: Sequence[Any], offsets: NDArray[Any] | None, layout: Content) -> ak.Array:
    """Return the result of an operation, in its lists and with the operands' file."""
    if offsets is not None:
        layout = ListOffsetArray(ak.index.Index64(offsets), layout)
    attrs = max((each.attrs for each in operands if isinstance(each, ak.Array)), key=len)
    return _quick(ak.Array(layout, behavior=BEHAVIOR, attrs=attrs))


def _quick(array: Any) -> Any:
    if type(array) is ak.Array:  # awkward's behaviours give a class only to records
        array.__class__ = Numbers
    return array


def _applied(function: Callable[..., Any], usual: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function of numpy's arrays element by element, or else call `usual`."""
    if (found := _aligned(operands)) is None:
        return usual(*operands)
    offsets, result = found[0], function(*found[1])
    if isinstance(result, tuple):
        return tuple(_wrapped(operands, offsets, NumpyArray(each)) for each in result)
    return _wrapped(operands, offsets, NumpyArray(result))


def _polar(rho: Any, phi: Any, eta: Any, tau: Any) -> Any:
    """Return `vector`'s single four-vector, whose formulas work on numpy's arrays too."""
    return plain.MomentumObject4D(
        azimuthal=plain.AzimuthalObjectRhoPhi(rho, phi),
        longitudinal=plain.LongitudinalObjectEta(eta),
        temporal=plain.TemporalObjectTau(tau),
    )


class Numbers(ak.Array):
    """What a four-vector's components are, and all that is worked out from them."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        usual = partial(super().__array_ufunc__, ufunc, method, **options)
        if method != "__call__" or options or ufunc.signature:
            return usual(*operands)
        return _applied(ufunc, usual, *operands)

    def __getitem__(self, where: Any) -> Any:
        found = _aligned([self, where]) if isinstance(where, Numbers) and where.ndim == 2 else None
        if found is None or found[0] is None or found[1][1].dtype != bool or self.ndim != 2:
            return super().__getitem__(where)
        offsets, (values, keep) = found
        return _wrapped([self], np.append(0, np.cumsum(keep))[offsets], NumpyArray(values[keep]))


class _Vectors(ak.Array):
    """What both classes of four-vectors add to coffea's."""

    #: What its fields are called, where it holds pT, φ, η and the mass.
    _POLAR: ClassVar[tuple[str, ...]]

    def __getitem__(self, where: Any) -> Any:
        return _quick(super().__getitem__(where))

    def __add__(self, other: Any) -> Any:
        both = self, other
        is_polar = all(isinstance(v, _Vectors) and set(v._POLAR) <= set(v.fields) for v in both)
        if not (found := is_polar and _aligned([v[name] for v in both for name in v._POLAR])):
            return super().__add__(other)
        offsets, values = found
        total, names = _polar(*values[:4]).add(_polar(*values[4:])), LorentzVectorArray._POLAR
        columns = [NumpyArray(getattr(total, name)) for name in names]
        named = {"__record__": "LorentzVector"}
        return _wrapped(both, offsets, RecordArray(columns, list(names), parameters=named))

    def __mul__(self, other: Any) -> Any:
        found = _aligned([self[self.fields[0]], other])
        is_plain = found and np.result_type(found[1][1]).kind in "if"
        return self.multiply(other) if is_plain else super().__mul__(other)

    def _wrap_dispatched_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`vector` asks each kind of array here how to apply one of its formulas."""
        usual = super()._wrap_dispatched_function(function)
        if not getattr(function, "__awkward_transform_allowed__", True):  # it computes nothing
            return usual
        return lambda lib, *given: _applied(partial(function, lib), partial(usual, lib), *given)


class PtEtaPhiMLorentzVectorArray(_Vectors, vector.PtEtaPhiMLorentzVectorArray):
    """The objects of the events."""

    _POLAR = "pt", "phi", "eta", "mass"


class LorentzVectorArray(_Vectors, vector.LorentzVectorArray):
    """Their sums."""

    _POLAR = "rho", "phi", "eta", "tau"


#: coffea's, with these two classes in place of those of the same names.
BEHAVIOR = {
    **vector.behavior,
    ("*", "PtEtaPhiMLorentzVector"): PtEtaPhiMLorentzVectorArray,
    ("*", "LorentzVector"): LorentzVectorArray,
}
