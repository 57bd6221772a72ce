"""Adds up finished chunks, and normalises them to cross sections."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .definition.resolved import Definition
from .errors import InputError
from .readers.shards import Shard
from .result import (
    CutflowRow,
    SelectedDataset,
    Selection,
    nominal_name,
    reweighted_name,
    varied_name,
)
from .selecting.histograms import (
    ALL_VARIED,
    added,
    as_histogram,
    axes_of,
    blank_outside,
    of_process,
)
from .selecting.kinematics import Array
from .states.bbll.coverage import whole_ranges
from .states.bbll.defaults import Cuts
from .states.bbll.skims import is_skim, reach_of

#: By histogram: the values and the variances.
Sums = dict[str, Array]

#: A stated sum of weights may have been rounded.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class ProcessedFile:
    location: str
    chunks: tuple[Path, ...]
    #: The file's own record of its weights before any skim, if it has one.
    sum_weights: float | None
    shard: Shard | None


@dataclass(frozen=True)
class ProcessedDataset:
    #: Still without its chunks, and without its scale unless it is made from another.
    described: SelectedDataset
    xsec_fb: float | None
    full_xsec_fb: float | None
    sum_weights: float | None
    files: tuple[ProcessedFile, ...]
    #: How many of the files' events belong to other signal points.
    foreign: int = 0
    #: What a `Hypothesis` does to both cross sections. It is NaN if a skim does not tell.
    factor: float = 1.0

    def after_reweighting(self, xsec_fb: float | None) -> float | None:
        return None if xsec_fb is None or math.isnan(self.factor) else xsec_fb * self.factor

    @property
    def shards(self) -> list[Shard]:
        return [file.shard for file in self.files if file.shard]

    @property
    def unscaled(self) -> SelectedDataset:
        origins = {chunk: file.location for file in self.files for chunk in file.chunks}
        return replace(self.described, chunks=tuple(origins), chunk_files=tuple(origins.values()))


def _load(chunk: Path, names: Iterable[str], column: int | None = None) -> Sums:
    """Read a chunk's histograms with their variations, or those of that column's `Hypothesis`."""
    with np.load(chunk) as stored:
        if column is not None:
            return {name: stored[f"histograms/{reweighted_name(name, column)}"] for name in names}
        sums = {name: stored[f"histograms/{name}"] for name in names}
        for name in names:
            if (varied := stored.get(f"histograms/{varied_name(name, ALL_VARIED)}")) is not None:
                sums |= {varied_name(name, each): varied[each] for each in varied.dtype.names}
        return sums


def _negative_weights(file: ProcessedFile) -> float:
    total = 0.0
    for path in file.chunks:
        with np.load(path) as stored:
            total += stored["negative_weights"]
    return total


def _require_enough(owner: str, stated: float, own: float, negative: float) -> None:
    # A skim that drops negative weights raises the sum. Allow for as much again as is left,
    # but never for so much that any stated sum would pass.
    if own > 0 and stated < (own - min(negative, own / 2)) * (1 - _ROUNDING):
        raise InputError(
            f"{owner} states a sum of weights of {stated:g}, but its events alone stand for "
            f"{own:g}. It must be the sum over all generated events, before any skim."
        )


def _sum_weights(dataset: ProcessedDataset, own_sums: Sequence[float]) -> float:
    total = own_total = negative_total = 0.0
    for file, own in zip(dataset.files, own_sums, strict=True):
        negative = 0.0 if file.shard else _negative_weights(file)
        if file.shard and file.sum_weights:
            # Its weights only estimate the number of trials, and may add up to more.
            own = file.sum_weights
        elif file.sum_weights is not None and not dataset.sum_weights:
            _require_enough(file.location, file.sum_weights, own, negative)
        total += own if file.sum_weights is None else file.sum_weights
        own_total, negative_total = own_total + own, negative_total + negative
    if dataset.sum_weights:
        owner = f"Dataset {dataset.described.name}"
        _require_enough(owner, dataset.sum_weights, own_total, negative_total)
    return dataset.sum_weights or total


def _scale(dataset: ProcessedDataset, own_sums: Sequence[float], events: float) -> float:
    if dataset.described.made_from or dataset.described.estimated:
        return dataset.described.scale
    sum_weights = _sum_weights(dataset, own_sums)
    if events and not sum_weights > 0:
        name = dataset.described.name
        raise InputError(f"The weights of dataset {name} sum to {sum_weights:g}.")
    return float((dataset.xsec_fb or 0) / sum_weights) if sum_weights else 0.0


def _normalised(dataset: ProcessedDataset, nothing: Sums) -> tuple[float, Sums]:
    total, own_sums, made_from = added([nothing]), [], dataset.described.made_from
    column = made_from.column if made_from else None
    for file in dataset.files:
        read = nothing
        for chunk in file.chunks:
            read = added([read, _load(chunk, nothing, column)])
        total = added([total, read])
        own_sums.append(read["cutflow"][0, 0])
    total["cutflow_unweighted"][:, 0] -= dataset.foreign
    if dataset.xsec_fb is None and not dataset.described.estimated:
        return 1.0, total
    for name in nothing.keys() - {"cutflow", "cutflow_unweighted"} if not made_from else ():
        for side, factor in dataset.described.varied_scales.items():
            varied = varied_name(name, side)
            total[varied] = total.get(varied, total[name]) * [[factor], [factor**2]]
    scale = _scale(dataset, own_sums, total["cutflow_unweighted"][0, 0])
    for name in total.keys() - {"cutflow_unweighted"}:
        total[name] *= [[scale], [scale**2]]
    # The weights that a shard stores only estimate its cross section.
    if dataset.xsec_fb is not None and (dataset.full_xsec_fb or dataset.shards):
        total["cutflow"][:, 0] = (dataset.full_xsec_fb or dataset.xsec_fb) * dataset.factor, 0.0
    return scale, total


def _blank_incomplete(
    total: Sums, shards: Sequence[Shard], definition: Definition, cuts: Cuts
) -> None:
    if in_skim := is_skim(shards):
        for name in ("cutflow", "cutflow_unweighted"):
            total[name][
                :, 1 : definition.rows.index(definition.built_in.blind_from or definition.rows[-1])
            ] = math.nan
    plots = definition.plots
    reaches = (reach_of(shard, in_skim=in_skim) for shard in shards)
    for ranges in (each for reach in reaches for each in whole_ranges(reach, cuts)):
        for cut, (low, high) in ranges.items():
            if (name := definition.n_minus_1_name(cut)) in plots:
                for each in (each for each in total if nominal_name(each) == name):
                    blank_outside(total[each], plots[name], low, high)


def _cutflow(rows: Sequence[str], total: Sums, *, is_data: bool) -> Iterator[CutflowRow]:
    counts, weighted = total["cutflow_unweighted"][0], total["cutflow"].T.tolist()
    for cut, count, (value, variance) in zip(rows, counts, weighted, strict=True):
        if math.isnan(count + value):
            yield CutflowRow(cut, None, None, None, None, filtered=True)
        else:
            yield CutflowRow(
                cut=cut,
                events=int(count),
                xsec_fb=None if is_data else value,
                xsec_error_fb=None if is_data else math.sqrt(variance),
                effective_events=value**2 / variance if variance else 0.0,
                filtered=False,
            )


def combine(
    datasets: Sequence[ProcessedDataset],
    definition: Definition,
    cuts: Cuts,
    skipped: Mapping[str, str],
) -> Selection:
    axes = axes_of(definition)
    nothing = {name: np.zeros((2, axis.extent)) for name, axis in axes.items()}
    selected, parts = [], defaultdict(list)
    for dataset in datasets:
        scale, scaled = _normalised(dataset, nothing)
        _blank_incomplete(scaled, dataset.shards, definition, cuts)
        selected.append(
            replace(
                dataset.unscaled,
                scale=scale,
                xsec_fb=dataset.after_reweighting(dataset.xsec_fb),
                full_xsec_fb=dataset.after_reweighting(dataset.full_xsec_fb),
            )
        )
        parts[dataset.described.label].append(scaled)
    totals = {label: of_process(own) for label, own in parts.items()}
    cutflow = {
        d.label: tuple(_cutflow(definition.rows, totals[d.label], is_data=d.kind == "data"))
        for d in selected
    }
    histograms = {
        label: {name: as_histogram(axes[nominal_name(name)], sums) for name, sums in total.items()}
        for label, total in totals.items()
    }
    shards = [shard for dataset in datasets for shard in dataset.shards]
    return Selection(
        tuple(selected),
        cutflow,
        histograms,
        skipped,
        detector=shards[0].detector if shards else None,
        pilot=any(shard.pilot for shard in shards),
        plots=definition.plots | definition.late_plots,
        regions=definition.fit_regions,
        blind_from=definition.built_in.blind_from,
        split_names=definition.built_in.split_names,
    )
