"""Adds up finished chunks, and normalises them to cross sections."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from hist import Hist

from processors import histograms
from processors.errors import InputError
from processors.result import CutflowRow, Kind, SelectedDataset, Selection
from processors.settings import CUTS


@dataclass(frozen=True)
class ProcessedFile:
    chunks: tuple[Path, ...]
    #: The file's own record of its weights before any skim, if it has one.
    sum_weights: float | None
    #: Made by `simulate`, which stores only events near the final selection.
    filtered: bool


@dataclass(frozen=True)
class ProcessedDataset:
    name: str
    process: str
    kind: Kind
    kappa_lambda: float
    xsec_fb: float | None
    full_xsec_fb: float | None
    sum_weights: float | None
    variations: tuple[str, ...]
    files: tuple[ProcessedFile, ...]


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


def _normalised(dataset: ProcessedDataset) -> tuple[float, dict[str, Hist]]:
    by_file = [_load(file.chunks) for file in dataset.files]
    total = _total(by_file)
    if dataset.xsec_fb is None:
        return 1.0, total
    sum_weights = dataset.sum_weights or sum(
        read["cutflow"].values()[0] if file.sum_weights is None else file.sum_weights
        for file, read in zip(dataset.files, by_file, strict=True)
    )
    if total["cutflow_unweighted"].values()[0] and not sum_weights > 0:
        raise InputError(f"The weights of dataset {dataset.name} sum to {sum_weights:g}.")
    scale = dataset.xsec_fb / sum_weights if sum_weights else 0.0
    scaled = {name: h if name == "cutflow_unweighted" else h * scale for name, h in total.items()}
    if dataset.full_xsec_fb is not None:
        scaled["cutflow"]["all"] = dataset.full_xsec_fb, 0.0
    return scale, scaled


def _cutflow(total: Mapping[str, Hist], members: Sequence[ProcessedDataset]) -> list[CutflowRow]:
    is_data = members[0].kind == "data"
    filtered = any(file.filtered for dataset in members for file in dataset.files)
    weighted, counts = np.asarray(total["cutflow"].view()), total["cutflow_unweighted"].values()
    rows = []
    for cut, count, (value, variance) in zip(CUTS, counts, weighted.tolist(), strict=True):
        rows.append(
            CutflowRow(
                cut=cut,
                events=int(count),
                xsec_fb=None if is_data else value,
                xsec_error_fb=None if is_data else math.sqrt(variance),
                effective_events=value**2 / variance if variance else 0.0,
                filtered=filtered and cut not in (CUTS[0], CUTS[-1]),
            )
        )
    return rows


def combine(datasets: Sequence[ProcessedDataset], skipped: Mapping[str, str]) -> Selection:
    selected, members, parts = [], defaultdict(list), defaultdict(list)
    for dataset in datasets:
        scale, scaled = _normalised(dataset)
        selected.append(
            SelectedDataset(
                dataset.name,
                dataset.process,
                dataset.kind,
                dataset.kappa_lambda,
                scale,
                dataset.variations,
                tuple(chunk for file in dataset.files for chunk in file.chunks),
            )
        )
        members[selected[-1].label].append(dataset)
        parts[selected[-1].label].append(scaled)
    totals = {label: _total(own) for label, own in parts.items()}
    cutflow = {label: tuple(_cutflow(totals[label], members[label])) for label in totals}
    return Selection(tuple(selected), cutflow, totals, skipped)
