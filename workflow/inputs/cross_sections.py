"""Works out the cross section that μ = 1 stands for, and how it follows κλ, from the samples."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...processors.readers.coverage import is_skim
from ...processors.result import CrossSection
from ...stats.model.morphing import LEADING_ORDER_RATIO
from .campaigns import campaigns_covered
from .fileset import Dataset
from .survey import Survey

Floats = NDArray[np.float64]
#: By signal dataset: its `Tallies.moments`, over its sum of weights before any skim.
Moments = Mapping[str, Floats]

#: The places in `Tallies.moments` of 1, the κλ terms, the signal's own weight, and their products.
_ONE, _TERMS, _FACTOR, _WEIGHTED_TERMS = 0, slice(1, 4), 4, slice(5, 8)
#: Two samples of one production agree this well on what a weight does to it.
_SAME_FACTOR = 0.05
#: No change of the beam energy between CMS's campaigns does that to a cross section.
_DIFFERENT_TOTALS = 2
#: A note that starts so leaves the signal without a cross section.
_UNKNOWN = "There is no limit in fb"


@dataclass(frozen=True)
class _Process:
    """The datasets of one signal process in one campaign."""

    name: str
    production_mode: str | None
    #: As the metadata state them.
    fb: float
    simulated_fb: float
    #: What the signal's own weights do to both. It is NaN if the files cannot tell.
    factor: float
    #: As `CrossSection.kappa_ratio`, but NaN if the files cannot tell.
    ratio: Floats


def _recorded_ratio(survey: Survey, datasets: Sequence[Dataset], shares: Floats) -> Floats | None:
    """Return the mean κλ terms of shards before their sampling, which loses the rare large ones."""
    facts = [[survey.facts[source] for source in survey.good(d)] for d in datasets]
    shards = [[each.shard for each in own if each.shard] for own in facts]
    if list(map(len, shards)) != list(map(len, facts)):
        return None
    told = [[shard.kappa_sums for shard in own if shard.kappa_sums] for own in shards]
    if all(told):
        sums = [np.sum(own, axis=0) for own in told]
        return np.asarray(shares @ [terms / terms.sum() for terms in sums])
    # Shards of formats 1 and 2 have no such record, but they are all of leading order.
    is_whole = {own[0].slice for own in shards} == set(facts[0][0].slices_of_whole or ())
    return np.array(LEADING_ORDER_RATIO) if is_whole else None


def _means(moments: Floats) -> Floats:
    """Return the moments for each unit of weight. Without any, they say that no weight acts."""
    plain = np.isin(np.arange(len(moments)), (_ONE, _FACTOR)).astype(np.float64)
    return moments / moments[_ONE, _ONE] if moments[_ONE, _ONE] else np.outer(plain, plain)


def _holds_all_events(survey: Survey, dataset: Dataset, moments: Floats) -> bool:
    if shards := [shard for source in survey.good(dataset) if (shard := survey.shard(source))]:
        return not is_skim(shards)
    return math.isclose(moments[_ONE, _ONE], 1, rel_tol=1e-3) or not moments.any()


def _mean_factor(means: Floats, ratio: Floats | None, *, is_whole: bool) -> float:
    """Fit the weight as a line in the κλ terms, if their true means are known, and use those."""
    if not np.isfinite(means).all():
        return math.nan
    # The three terms add up to 1, so the first says nothing new.
    basis, true = ([_ONE], [1.0]) if ratio is None else ([_ONE, 2, 3], [1.0, *ratio[1:]])
    slopes = np.linalg.lstsq(means[np.ix_(basis, basis)], means[basis, _FACTOR], rcond=None)[0]
    is_exact = math.isclose(slopes @ means[basis, _FACTOR], means[_FACTOR, _FACTOR], rel_tol=1e-6)
    factor = float(slopes @ true)
    return factor if factor > 0 and (is_whole or is_exact) else math.nan


def _process(
    survey: Survey, datasets: Sequence[Dataset], stored: Moments, *, is_full: bool
) -> _Process:
    stated = [dataset.metadata for dataset in datasets]
    simulated = np.array([each.xsec_fb for each in stated])
    sizes = np.array([each.full_xsec_fb for each in stated]) if is_full else simulated
    shares = sizes / sizes.sum()
    means = np.tensordot(shares, [_means(stored[dataset.name]) for dataset in datasets], 1)
    is_whole = all(_holds_all_events(survey, d, stored[d.name]) for d in datasets)
    ratio = _recorded_ratio(survey, datasets, shares)
    factor = 1.0
    if any(survey.settings(dataset).signal_weights for dataset in datasets):
        factor = _mean_factor(means, ratio, is_whole=is_whole)
    own = means[_ONE]
    if ratio is None:
        ratio = own[_TERMS] * (1 if is_whole and own[_TERMS].any() else math.nan)
    if math.isfinite(factor):
        ratio = ratio + (own[_WEIGHTED_TERMS] / own[_FACTOR] - own[_TERMS])
    mode = next(filter(None, (each.production_mode for each in stated)), None)
    return _Process(datasets[0].process, mode, sizes.sum(), simulated.sum(), factor, ratio)


def _productions(processes: Sequence[_Process]) -> list[list[_Process]]:
    """Group the decays of each production, the one with the largest total first."""
    groups: list[list[_Process]] = []
    for process in sorted(processes, key=lambda each: (not each.production_mode, -each.fb)):
        for first, group in ((group[0], group) for group in groups):
            if (
                process.production_mode == first.production_mode
                if process.production_mode
                else math.isclose(process.fb, first.fb, rel_tol=1e-3)
            ):
                group.append(process)
                break
        else:
            groups.append([process])
    return groups


def _doubts(decays: Sequence[_Process]) -> Iterator[str]:
    """Yield what a reader must know of the total of one production."""
    first, names = decays[0], " and ".join(each.name for each in decays)
    if any(math.isnan(each.factor) for each in decays):
        yield (
            f"{_UNKNOWN}: what a Weight does to the cross section of {names} is not known. It "
            "must read nothing but branch(events, …), and the files must be no skims."
        )
    elif not all(math.isclose(each.factor, first.factor, rel_tol=_SAME_FACTOR) for each in decays):
        yield f"{_UNKNOWN}: a Weight changes {names} differently."
    elif not math.isclose(first.factor, 1, rel_tol=1e-6):
        yield f"A Weight multiplies the cross section of {names} by {first.factor:.4g}."
    if len(decays) > 1 and not all(each.production_mode for each in decays):
        say = 'Give each a "production_mode": the same for decays, and another for each production.'
        # Different decays have different branching ratios, which add up to at most 1.
        ratios = np.sort([each.simulated_fb / each.fb for each in decays])
        if ratios.sum() > 1.001 or np.isclose(ratios[1:], ratios[:-1], rtol=1e-3, atol=0).any():
            yield f"{_UNKNOWN}: {names} may be one production or more. {say}"
        else:
            yield f"{names} state one total, so they count as decays of one production. {say}"


def _in_campaign(
    survey: Survey, datasets: Sequence[Dataset], stored: Moments, *, is_full: bool
) -> tuple[Floats, list[str]]:
    """Return the total, the simulated total and the three terms of the ratio, and the `_doubts`."""
    processes = [
        _process(survey, [d for d in datasets if d.process == name], stored, is_full=is_full)
        for name in dict.fromkeys(dataset.process for dataset in datasets)
    ]
    groups = _productions(processes) if is_full else [[each] for each in processes]
    totals = [first.fb * np.nan_to_num(first.factor, nan=1) for first, *_ in groups]
    simulated = sum(each.simulated_fb * np.nan_to_num(each.factor, nan=1) for each in processes)
    ratio = np.average([first.ratio for first, *_ in groups], axis=0, weights=totals)
    doubts = [doubt for group in groups for doubt in _doubts(group)]
    return np.array([sum(totals), simulated, *ratio]), doubts


def _of_signal(survey: Survey, datasets: Sequence[Dataset], stored: Moments) -> CrossSection:
    is_full = all(dataset.metadata.full_xsec_fb for dataset in datasets)
    every = campaigns_covered(survey.datasets)
    present = {
        name: [d for d in datasets if name in (d.metadata.campaigns or [name])]
        for name in every or [""]
    }
    # A missing dataset lowers the signal's efficiency, and not its cross section.
    fullest = [name for name in present if len(present[name]) == max(map(len, present.values()))]
    found = [_in_campaign(survey, present[name], stored, is_full=is_full) for name in fullest]
    values, doubts = np.array([each for each, _ in found]), [d for _, own in found for d in own]
    luminosities = [survey.config.luminosities_fb.get(name, 1) for name in fullest]
    fb, simulated, *ratio = np.average(values, axis=0, weights=luminosities).tolist()
    if values[:, 0].max() > _DIFFERENT_TOTALS * values[:, 0].min():
        doubts.append(f"{_UNKNOWN}: the campaigns state very different signals.")
    elif len(fullest) < len(present):
        doubts.append(f"The cross section is that of {', '.join(fullest)}; others lack datasets.")
    by_process = (
        campaigns_covered(d for d in datasets if d.process == name) or every
        for name in sorted({dataset.process for dataset in datasets})
    )
    return CrossSection(
        None if any(note.startswith(_UNKNOWN) for note in doubts) else fb,
        is_full,
        simulated,
        ratio if np.isfinite(ratio).all() else None,
        [name for own in by_process for name in own],
        list(dict.fromkeys(doubts)),
    )


def cross_sections(survey: Survey, stored: Moments) -> dict[str, CrossSection]:
    """Return, by signal dataset, that of all datasets of its hypothesis and its coupling."""
    signals: dict[tuple[str | None, float], list[Dataset]] = defaultdict(list)
    for dataset in survey.datasets:
        if dataset.kind == "signal":
            signals[dataset.hypothesis, dataset.metadata.kappa_lambda].append(dataset)
    found = ((own, _of_signal(survey, own, stored)) for own in signals.values())
    return {dataset.name: cross_section for own, cross_section in found for dataset in own}
