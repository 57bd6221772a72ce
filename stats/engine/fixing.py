"""Holds the parameters that a user names at fixed values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from ...common.documents import nearest
from ..errors import StatsError
from .measurement import Measurement


def _named(measurement: Measurement, pattern: str) -> list[int]:
    """A name, a modifier with all its bins, a datacard's group, or all that `*` matches."""
    names, poi = measurement.likelihood.names, measurement.likelihood.poi
    if pattern in names:
        return [names.index(pattern)]
    members = getattr(measurement, "groups", {}).get(pattern, ())
    stems, wildcard = [re.sub(r"\[\d+\]$", "", name) for name in names], pattern.replace("[", "[[]")
    found = [
        index
        for index, (name, stem) in enumerate(zip(names, stems, strict=True))
        if index != poi
        and (name in members or fnmatchcase(name, wildcard) or fnmatchcase(stem, wildcard))
    ]
    if not found:
        guess = {stem.lower(): stem for stem in stems}
        raise StatsError(
            f"there is no parameter {pattern!r} to fix; "
            f"did you mean {guess[nearest(pattern, guess) or stems[0].lower()]!r}?"
        )
    return found


def with_fixed(measurement: Measurement, values: Mapping[str, float | None]) -> Measurement:
    """Hold these parameters at their values, or for None at their initial ones."""
    if not values:
        return measurement
    likelihood = measurement.likelihood
    initial, fixed = likelihood.initial.copy(), likelihood.fixed.copy()
    given: dict[int, float] = {}
    for pattern, value in values.items():
        for index in _named(measurement, pattern):
            name = likelihood.names[index]
            low, high = likelihood.lower[index], likelihood.upper[index]
            if index == likelihood.poi:
                raise StatsError(f"{name!r} is the parameter of interest, so it cannot be fixed")
            fixed[index] = True
            if value is None:
                continue
            if not low <= value <= high:
                raise StatsError(
                    f"{name!r} cannot be fixed at {value:g}, only from {low:g} to {high:g}"
                )
            if (earlier := given.setdefault(index, value)) != value:
                raise StatsError(f"{name!r} cannot be fixed at both {earlier:g} and {value:g}")
            initial[index] = value
    return replace(measurement, likelihood=replace(likelihood, initial=initial, fixed=fixed))
