"""From workspace and patch files to a likelihood and its data, refusing what pyhf would misread."""

from __future__ import annotations

import json
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jsonpatch
import numpy as np
import pyhf

from stats.errors import StatsError
from stats.likelihood import Data, Likelihood, likelihood_of

#: The name of the measurement in our workspaces whose observations are not data.
ASIMOV_MEASUREMENT = "background_only_asimov"


@contextmanager
def _pyhf_errors(context: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # pyhf 0.7 validates through an interface that jsonschema has deprecated.
            warnings.filterwarnings("ignore", "jsonschema.RefResolver", DeprecationWarning)
            # `likelihood_of` names the modifier behind a logarithm of zero.
            with np.errstate(all="ignore"):
                yield
    # pyhf's exceptions share no base class, and some bad input trips an assert or a KeyError.
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or "its modifiers are inconsistent"
        raise StatsError(f"{context}: {cause}") from error


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return value


def _read_json(path: Path) -> Any:
    try:
        # Given bytes, json detects the encoding and a byte-order mark.
        return json.loads(path.read_bytes(), parse_float=_finite, parse_constant=_finite)
    except OSError as error:
        raise StatsError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise StatsError(f"{path} is not valid JSON: {error}") from error


def read_workspace(path: Path, patch_path: Path | None = None) -> dict[str, Any]:
    """`patch_path` holds a JSON patch, or a pyhf patchset with one patch."""
    spec = _read_json(path)
    if not isinstance(spec, dict) or "channels" not in spec:
        raise StatsError(f"{path} is not a pyhf workspace: it has no channels")
    if patch_path is None:
        return spec
    patch = _read_json(patch_path)
    with _pyhf_errors(f"cannot apply {patch_path} to {path}"):
        if isinstance(patch, list):
            return jsonpatch.apply_patch(spec, patch, in_place=True)
        if not isinstance(patch, dict) or "patches" not in patch:
            raise ValueError("it is neither a JSON patch nor a patchset")
        patchset = pyhf.PatchSet(patch)
        if len(patchset) != 1:
            raise ValueError(
                f"it holds {len(patchset)} patches; take one out with `pyhf patchset extract`"
            )
        return dict(patchset.apply(spec, patchset.patches[0].name))


def _require_unique(entries: Iterable[dict[str, Any]], what: str) -> None:
    name, count = Counter(entry["name"] for entry in entries).most_common(1)[0]
    if count > 1:
        raise StatsError(f"there are {count} {what} named {name!r}")


def load(spec: dict[str, Any]) -> tuple[Likelihood, Data | None]:
    """The first measurement of a workspace. The data are None if they are our own Asimov data."""
    with _pyhf_errors("not a valid pyhf workspace"):
        workspace = pyhf.Workspace(spec)
        _require_unique(spec["channels"], "channels")
        _require_unique(spec["observations"], "observations")
        for channel in spec["channels"]:
            _require_unique(channel["samples"], f"samples in channel {channel['name']!r}")
        model = workspace.model(measurement_index=0, validate=False)
        likelihood = likelihood_of(model)

    sizes = model.config.channel_nbins
    for name, size in sizes.items():
        observed = workspace.observations.get(name, [])
        if len(observed) != size:
            raise StatsError(f"channel {name!r} has {size} bins but {len(observed)} observations")
        if min(observed) < 0:
            raise StatsError(f"channel {name!r} has a negative observation")
    counts = np.array(workspace.data(model, include_auxdata=False), dtype=float)
    signal, background = likelihood.signal_and_background()
    for index in np.flatnonzero((counts > 0) & (signal == 0) & (background <= 0)):
        bins = [f"bin {i} of channel {c!r}" for c in model.config.channels for i in range(sizes[c])]
        raise StatsError(f"{bins[index]} has observed events, but the model expects none")

    named_asimov = workspace.measurement_names[0] == ASIMOV_MEASUREMENT
    if named_asimov and np.allclose(counts, background, rtol=1e-9, atol=0):
        return likelihood, None
    return likelihood, likelihood.data(counts)
