"""Finds the sum of weights of a NanoAOD dataset, and refuses one that would be wrong."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ...processors.cms.objects import POINT
from ...processors.readers.generated import OUTLYING, Generated
from ..errors import WorkflowError
from .fileset import Dataset

#: By location.
Files = Mapping[str, Generated]

#: One event dominates if it holds such a share of the sum, and is so many times the usual weight.
_DOMINATING = ((0.1, OUTLYING), (0.01, 10_000))
_MOST_LISTED = 30
_STATE_THE_SUM = 'Give the dataset its "sum_weights", the sum over all generated events'


def _require_one_point(dataset: Dataset, files: Files) -> None:
    chosen = dataset.metadata.gen_model
    points = sorted({point for file in files.values() for point in file.points})
    more = f" and {len(points) - _MOST_LISTED} more" * (len(points) > _MOST_LISTED)
    listing = ", ".join(points[:_MOST_LISTED]) + more
    if chosen is None and len(points) > 1:
        example = next(location for location, file in files.items() if file.points)
        raise WorkflowError(
            f"Dataset {dataset.name} mixes the signal points {listing}, as in {example}. Each has "
            f'its own cross section: name one in the metadata, as in "gen_model": "{points[0]}". '
            "The same files can be listed again for each other point."
        )
    if chosen is not None and chosen not in points:
        raise WorkflowError(
            f"Dataset {dataset.name} has the gen_model {chosen}, but its files have "
            f"{listing or f'no {POINT} branch'}."
        )
    for location, file in files.items():
        if chosen in file.points and not file.flagged:
            raise WorkflowError(
                f"{location} lacks the branch {POINT}{chosen}, which tells that point's events."
            )


def _usual(files: Files, name: str) -> float:
    """Return the median of a field over the dataset's events, or 0 without any."""
    values, entries = np.array(sorted((getattr(f, name), f.entries) for f in files.values())).T
    return float(values[np.searchsorted(entries.cumsum(), entries.sum() / 2)])


def _dropped(file: Generated, bound: float) -> float:
    """Return the size of the weight that `Runs` needs beside others of at most `bound`."""
    if file.before is None or file.is_whole or not bound:
        return 0.0
    if file.squares is None:
        return max(abs(file.before) - (file.count or math.inf) * bound, 0)
    # Negative weights seldom cancel nine tenths of a sum.
    count = file.count or 10 * abs(file.before) / bound
    return math.sqrt(max(file.squares - count * bound**2, 0))


def _require_no_dominant_weight(dataset: Dataset, files: Files, total: float) -> None:
    typical, entries = _usual(files, "typical"), sum(file.entries for file in files.values())
    if not typical:
        return
    # A few stored events may all be light by chance.
    largest = max(file.largest for file in files.values())
    bound = largest * (1 + 10 / entries)
    for location, file in files.items():
        # A stated sum takes the place of the one in Runs, unless it is that one.
        is_used = math.isclose(total, sum(f.before or 0 for f in files.values()), rel_tol=0.01)
        dropped = _dropped(file, bound) if is_used or not dataset.metadata.sum_weights else 0.0
        for size, usual, event in (
            (file.largest, typical, "one event has"),
            (dropped, largest, "its tree Runs shows that an event which the skim has dropped had"),
        ):
            if any(size > s * abs(total) and size > r * usual for s, r in _DOMINATING):
                raise WorkflowError(
                    f"{location}: {event} a weight of about {size:.3g}, where the others have "
                    f"about {typical:.3g} and the sum of dataset {dataset.name} is {total:.3g}. "
                    'That would spoil every yield. With "gen_weights": "signs" in the metadata, '
                    "each event counts as +1 or −1. If the weights are meant to differ so much, "
                    'set "gen_weights": "stored".'
                )


def _sum_of_signs(location: str, files: Files) -> float | None:
    """Work out the sum before the skim, which `Runs` does not hold."""
    file, mean = files[location], _usual(files, "mean")
    if file.before is None or file.is_whole:
        return None
    if file.count is not None and not (mean and any(f.has_negative for f in files.values())):
        return file.count
    before = file.before - file.outliers
    if not file.outliers and file.squares and (dropped := _dropped(file, mean)) > OUTLYING * mean:
        expected = (file.count or 0) * file.total / max(file.entries, 1)
        before -= math.copysign(dropped, before - expected)
    signs, most = before / (mean or 1), file.count or math.inf
    # A stored weight has seven digits, so a huge one takes the others' sum with it.
    if not (abs(file.outliers) < 1e5 * before and signs < 1.1 * most):
        raise WorkflowError(
            f"{location} is a skim, and the sum of its weights' signs before that cannot be told. "
            f"{_STATE_THE_SUM} of +1 or −1."
        )
    return min(signs, most)


def _sum_of_weights(location: str, file: Generated) -> float | None:
    if file.before is None or math.isfinite(file.before):
        return file.before
    if not file.is_whole:
        raise WorkflowError(
            f"{location}: its sum of weights before the skim is {file.before}. {_STATE_THE_SUM}, "
            'or set "gen_weights": "signs".'
        )
    return None


def sums_of_weights(dataset: Dataset, files: Files) -> dict[str, float | None]:
    """Return each file's sum before any skim, or None where its events' own sum is that."""
    stated = dataset.metadata
    if not files:
        if dataset.kind != "data" and (stated.gen_model or stated.gen_weights):
            raise WorkflowError(
                f"Dataset {dataset.name} is not NanoAOD, so it takes no gen_model or gen_weights."
            )
        return {}
    _require_one_point(dataset, files)
    sums: dict[str, float | None] = dict.fromkeys(files)
    for location, file in files.items() if stated.sum_weights is None else ():
        if file.doubt:
            raise WorkflowError(f"{location}: {file.doubt}. {_STATE_THE_SUM}.")
        if stated.is_skim and file.before is None and file.entries:
            raise WorkflowError(
                f"{location}: its dataset has isSkim, but it has neither skimRescaleGenWeight nor "
                f"a tree Runs. {_STATE_THE_SUM}."
            )
        has_signs = stated.gen_weights == "signs"
        sums[location] = (
            _sum_of_signs(location, files) if has_signs else _sum_of_weights(location, file)
        )
    if stated.gen_weights is None:
        own = (files[name].total if given is None else given for name, given in sums.items())
        _require_no_dominant_weight(dataset, files, stated.sum_weights or sum(own))
    return sums
