"""Rounds what a shard stores to far below the detector's resolution, so that it compresses well."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import awkward as ak
import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_HALF_TURN = 3.14159


def _to_middle(values: Values, bits: int) -> Values:
    """Move each value to the middle of its step of 2^-bits, so that none lands on a cut."""
    return np.sign(values) * (np.floor(np.abs(values) * 2**bits) + 0.5) / 2**bits


def _magnitude(values: Values, bits: int) -> Values:
    mantissa, exponent = np.frexp(values)
    return np.ldexp(_to_middle(mantissa, bits), exponent)


def _azimuth(values: Values, bits: int) -> Values:
    return np.clip(_to_middle(values, bits), -_HALF_TURN, _HALF_TURN)


def _weight(values: Values, bits: int) -> Values:
    """Round to the nearest step, since many weights are exactly 1."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**bits) / 2**bits, exponent)


def _rule(collection: str, leaf: str) -> Callable[[Values], Values]:
    is_track = collection.endswith("Track")
    if leaf in ("Eta", "Phi"):
        return partial(_azimuth if leaf == "Phi" else _to_middle, bits=7 if is_track else 10)
    if collection == "Event":
        return partial(_weight, bits=14 if leaf == "Weight" else 7)
    return partial(_magnitude, bits=5 if is_track else 7 if leaf == "Mass" else 10)


def rounded(collection: str, objects: ak.Array) -> ak.Array:
    """Return the objects with their floating-point leaves rounded, as float32."""
    counts, flat = ak.num(objects), ak.flatten(objects)
    leaves = {leaf: ak.to_numpy(flat[leaf]) for leaf in flat.fields}
    for leaf, values in leaves.items():
        if values.dtype.kind == "f":
            leaves[leaf] = _rule(collection, leaf)(values.astype(np.float64)).astype(np.float32)
    return ak.unflatten(ak.zip(leaves), counts)
