"""From workspace and patch files to a likelihood and its data, refusing what pyhf would misread."""

from __future__ import annotations

import copy
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyhf

from ..errors import StatsError
from .combination import ASIMOV_MEASUREMENT, choose_measurement, combine
from .documents import Spec, apply_operations, apply_patches, pyhf_errors, read_spec
from .likelihood import Data, Likelihood, likelihood_of

Paths = str | Path | Sequence[str | Path]

#: Entries in the largest table that pyhf or a fit would make.
MAX_MODEL_SIZE = 100_000_000


@dataclass(frozen=True)
class Measurement:
    name: str
    likelihood: Likelihood
    #: None if all observations are our own Asimov data.
    data: Data | None
    #: Those whose observations are our own Asimov data. With any, nothing counts as observed.
    asimov_channels: tuple[str, ...] = ()


def as_paths(paths: Paths | None) -> list[Path]:
    return [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


def read_workspace(
    paths: Paths,
    patch_paths: Paths | None = None,
    measurement: str | None = None,
    point: str | None = None,
) -> Spec:
    """The workspaces combined and then patched. `measurement` decides how several combine."""
    files = as_paths(paths)
    if not files:
        raise StatsError("no workspace was given")
    specs, name = [read_spec(path) for path in files], " + ".join(map(str, files))
    spec = specs[0]
    if len(specs) > 1:
        for path, part in zip(files, specs, strict=True):
            with pyhf_errors(f"{path}: not a valid pyhf workspace"):
                pyhf.schema.validate(part, "workspace.json")
        with pyhf_errors(f"cannot combine {name}"):
            spec = combine(specs, measurement)
    return apply_patches(spec, as_paths(patch_paths), original=specs[0], name=name, point=point)


def _require_unique(entries: Iterable[Spec], what: str) -> None:
    name, count = Counter(entry["name"] for entry in entries).most_common(1)[0]
    if count > 1:
        raise StatsError(f"there are {count} {what} named {name!r}")


def _require_tractable(channels: Sequence[Spec]) -> None:
    """A small file can describe a model that fills any memory."""
    bins = sum(max(len(sample["data"]) for sample in each["samples"]) for each in channels)
    samples = len({sample["name"] for each in channels for sample in each["samples"]})
    per_bin = ("staterror", "shapesys", "shapefactor")
    sizes = {
        modifier["name"]: len(sample["data"]) if modifier["type"] in per_bin else 1
        for each in channels
        for sample in each["samples"]
        for modifier in sample["modifiers"]
    }
    parameters = sum(sizes.values())
    if max(samples * bins, parameters) * max(bins, parameters) > MAX_MODEL_SIZE:
        raise StatsError(
            f"{bins} bins, {samples} samples and {parameters} parameters need a table "
            f"larger than the limit of {MAX_MODEL_SIZE:,} entries"
        )


def _asimov_channels(workspace: pyhf.Workspace, poi: str) -> tuple[str, ...]:
    """The channels of ours in which the observations are still the background that we wrote."""
    if ASIMOV_MEASUREMENT not in workspace.measurement_names:
        return ()
    untouched = []
    for channel in workspace["channels"]:
        background = sum(
            np.array(sample["data"])
            for sample in channel["samples"]
            if all(modifier["name"] != poi for modifier in sample["modifiers"])
        )
        if np.allclose(workspace.observations[channel["name"]], background, rtol=1e-9, atol=0):
            untouched.append(channel["name"])
    # In a workspace that is ours alone, any changed observation is the user's pseudo-data.
    combined = set(workspace.measurement_names) != {ASIMOV_MEASUREMENT}
    whole = len(untouched) == len(workspace.channels)
    return tuple(sorted(untouched)) if combined or whole else ()


def load(spec: Spec, measurement: str | None = None) -> Measurement:
    """The measurement of that name, or else the first."""
    with pyhf_errors("not a valid pyhf workspace"):
        workspace = pyhf.Workspace(spec)
        _require_unique(spec["channels"], "channels")
        _require_unique(spec["observations"], "observations")
        for channel in spec["channels"]:
            _require_unique(channel["samples"], f"samples in channel {channel['name']!r}")
    _require_tractable(spec["channels"])
    (chosen,) = choose_measurement([spec], measurement)
    with pyhf_errors("not a valid pyhf workspace"):
        index = spec["measurements"].index(chosen)
        model = workspace.model(measurement_index=index, validate=False)
        likelihood = likelihood_of(model)

    for name, size in model.config.channel_nbins.items():
        observed = workspace.observations.get(name, [])
        if len(observed) != size:
            raise StatsError(f"channel {name!r} has {size} bins but {len(observed)} observations")
        if min(observed) < 0:
            raise StatsError(f"channel {name!r} has a negative observation")
    counts = np.array(workspace.data(model, include_auxdata=False), dtype=float)
    signal, background = likelihood.signal_and_background()
    # A factor of zero leaves a remainder far below this.
    nothing = (signal == 0) & (likelihood.rates.without_background | (background < 1e-30))
    for index in np.flatnonzero((counts > 0) & nothing):
        raise StatsError(
            f"{likelihood.bins[index]} has observed events, but the model expects none"
        )

    asimov = _asimov_channels(workspace, model.config.poi_name)
    data = None if len(asimov) == len(workspace.channels) else likelihood.data(counts)
    return Measurement(chosen["name"], likelihood, data, asimov)


class Background:
    """A workspace that is checked once, and then completed by one signal patch after another."""

    def __init__(self, spec: Spec, measurement: str | None = None) -> None:
        with pyhf_errors("not a valid pyhf workspace"):
            pyhf.schema.validate(spec, "workspace.json")
        self.spec, self.measurement = spec, measurement

    def patched(self, operations: Sequence[Spec]) -> Measurement:
        """With one JSON patch applied. Neither the background nor the patch is changed."""
        with pyhf_errors("cannot apply the patch"):
            spec, _ = apply_operations(*copy.deepcopy((self.spec, operations)))
        return load(spec, self.measurement)
