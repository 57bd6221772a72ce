"""Adds up finished chunks, and normalises them to cross sections."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from hist import Hist

from . import histograms
from .errors import InputError
from .readers.coverage import is_skim, whole_ranges
from .readers.shards import Shard
from .result import CutflowRow, SelectedDataset, Selection
from .settings import CUTS, Cuts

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
    #: Still without its scale and chunks.
    described: SelectedDataset
    xsec_fb: float | None
    full_xsec_fb: float | None
    sum_weights: float | None
    files: tuple[ProcessedFile, ...]

    @property
    def shards(self) -> list[Shard]:
        return [file.shard for file in self.files if file.shard]

    @property
    def unscaled(self) -> SelectedDataset:
        origins = {chunk: file.location for file in self.files for chunk in file.chunks}
        return replace(self.described, chunks=tuple(origins), chunk_files=tuple(origins.values()))


def _total(parts: Sequence[Mapping[str, Hist]]) -> dict[str, Hist]:
    return {n: sum((part[n] for part in parts), histograms.empty(n)) for n in histograms.AXES}


def _load(chunks: Sequence[Path]) -> dict[str, Hist]:
    total = _total([])
    for path in chunks:
        with np.load(path) as stored:
            for name, histogram in total.items():
                values, variances = stored[f"histograms/{name}"]
                histogram.view(flow=True).value += values
                histogram.view(flow=True).variance += variances
    return total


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


def _normalised(dataset: ProcessedDataset) -> tuple[float, dict[str, Hist]]:
    by_file = [_load(file.chunks) for file in dataset.files]
    total = _total(by_file)
    if dataset.xsec_fb is None:
        return 1.0, total
    sum_weights = _sum_weights(dataset, [read["cutflow"].values()[0] for read in by_file])
    if total["cutflow_unweighted"].values()[0] and not sum_weights > 0:
        name = dataset.described.name
        raise InputError(f"The weights of dataset {name} sum to {sum_weights:g}.")
    scale = dataset.xsec_fb / sum_weights if sum_weights else 0.0
    scaled = {name: h if name == "cutflow_unweighted" else h * scale for name, h in total.items()}
    # The weights that a shard stores only estimate its cross section.
    if dataset.full_xsec_fb or dataset.shards:
        scaled["cutflow"]["all"] = dataset.full_xsec_fb or dataset.xsec_fb, 0.0
    return scale, scaled


def _blank_incomplete(total: Mapping[str, Hist], shards: Sequence[Shard], cuts: Cuts) -> None:
    if is_skim(shards):
        for name in ("cutflow", "cutflow_unweighted"):
            np.asarray(total[name].view())[1:-1] = math.nan, math.nan
    for ranges in whole_ranges(shards, cuts):
        for cut, (low, high) in ranges.items():
            histograms.blank_outside(total, cut, low, high)


def _cutflow(total: Mapping[str, Hist], *, is_data: bool) -> Iterator[CutflowRow]:
    weighted, counts = np.asarray(total["cutflow"].view()), total["cutflow_unweighted"].values()
    for cut, count, (value, variance) in zip(CUTS, counts, weighted.tolist(), strict=True):
        if math.isnan(count):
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
    datasets: Sequence[ProcessedDataset], cuts: Cuts, skipped: Mapping[str, str]
) -> Selection:
    selected, parts = [], defaultdict(list)
    for dataset in datasets:
        scale, scaled = _normalised(dataset)
        _blank_incomplete(scaled, dataset.shards, cuts)
        selected.append(replace(dataset.unscaled, scale=scale))
        parts[dataset.described.label].append(scaled)
    totals = {label: _total(own) for label, own in parts.items()}
    cutflow = {
        d.label: tuple(_cutflow(totals[d.label], is_data=d.kind == "data")) for d in selected
    }
    shards = [shard for dataset in datasets for shard in dataset.shards]
    detector = shards[0].detector if shards else None
    pilot = any(shard.pilot for shard in shards)
    return Selection(tuple(selected), cutflow, totals, skipped, detector, pilot)
