"""Applies a `Shift` to a scene."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ...common.errors import DefinitionError
from ..definition.items import Move, Shift
from ..readers.objects import Collection, flattened
from ..settings import Cuts
from .evaluating import blaming
from .kernels import transverse_change
from .kinematics import Array
from .scene import MOMENTUM, Scene, acceptance


def _momenta(name: str, moved: Any, counts: NDArray[np.int64]) -> dict[str, Array]:
    """`counts` is how many objects each event must have."""
    columns = {}
    for component in MOMENTUM[: 4 if name == "jets" else 3]:
        values = getattr(moved, component)
        columns[component] = np.asarray(flattened(values), np.float64)
        if not np.isfinite(columns[component]).all():
            raise DefinitionError(f"the moved {name} have NaN or infinite {component}")
    found = np.ones(len(moved)) if moved.ndim == 1 else ak.to_numpy(ak.num(moved))
    if not np.array_equal(found, counts) or len(columns["pt"]) != counts.sum():
        raise DefinitionError(f"it must move the {name}, and neither add nor remove any")
    return columns


def _change(before: Collection, after: Collection, min_pt: float, max_eta: float) -> Array:
    """(2, events): in the sum of the momenta of the objects that were accepted."""
    accepted = (before["pt"] > min_pt) & (np.abs(before["eta"]) < max_eta)
    old, new = ((each["pt"], each["phi"]) for each in (before, after))
    change: Array = transverse_change(before.offsets, accepted, *old, *new)
    return change


def shifted(scene: Scene, objects: ak.Array, shift: Shift, move: Move, cuts: Cuts) -> Scene:
    """`objects` is the scene as the shift's functions see it."""
    if not len(scene):
        return scene
    with blaming(shift, move):
        answer = move(objects)
        if not isinstance(answer, Mapping) or not answer or set(answer) - {*scene.objects, "met"}:
            raise DefinitionError(
                'it must return a dict such as {"jets": …}, of jets, leptons, photons or met'
            )
        moved = {
            name: each.with_columns(**_momenta(name, answer[name], each.counts))
            for name, each in scene.objects.items()
            if name in answer
        }
        if "met" in answer:
            met = answer["met"]
            pt, phi = (np.asarray(ak.to_numpy(c), np.float64) for c in (met.pt, met.phi))
            if pt.shape != (len(scene),) or not np.isfinite([pt, phi]).all():
                raise DefinitionError("the moved met must be one finite vector for each event")
    if "met" not in answer:
        pt, phi = scene.columns["met"], scene.columns["met_phi"]
        x, y = pt * np.array([np.cos(phi), np.sin(phi)]) - sum(
            _change(scene.objects[name], after, *acceptance(cuts)[name])
            for name, after in moved.items()
        )
        pt, phi = np.hypot(x, y), np.arctan2(y, x)
    return Scene({**scene.objects, **moved}, scene.columns).with_columns(met=pt, met_phi=phi)
