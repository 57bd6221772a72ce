"""Read a results folder."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import uproot
from pydantic import TypeAdapter, ValidationError

from ..common.documents import explain
from ..common.errors import AnalysisError
from ..models.result import BinContents, ClassifierSummary, TrainingRecord
from ..processors.result import CutflowRow, Plot
from ..stats.result import Estimate, Inference, Scans, ToyLimit
from ..stats.scans.result import Diagnostics, PointScan
from .bbll.migration import plots_before_format_3

Content = TypeVar("Content")


@dataclass(frozen=True)
class ExampleEvent:
    nodes: tuple[dict[str, float], ...]
    delta_r: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class SelectionSummary:
    kinds: dict[str, str]
    skipped: dict[str, str]
    example_event: ExampleEvent | None
    detector: str | None = None
    #: Empty before format 3.
    plots: dict[str, Plot] = field(default_factory=dict)


@dataclass(frozen=True)
class Distribution:
    """A histogram in events. The outer bins include all beyond them, and NaN means not known."""

    plot: Plot
    edges: tuple[float, ...]
    by_process: dict[str, BinContents]


@dataclass(frozen=True)
class Results:
    cutflow: dict[str, tuple[CutflowRow, ...]]
    selection: SelectionSummary
    #: By the name of their figure.
    distributions: dict[str, Distribution]
    training: TrainingRecord
    inference: Inference
    scans: Scans
    toys: ToyLimit | None
    #: results.json, for what reproduces the run.
    record: dict[str, Any]
    #: These two are None before format 3.
    classifier: ClassifierSummary | None
    hypotheses: PointScan | None
    #: None in results of versions up to 0.4.0.
    diagnostics: Diagnostics | None

    def processes(self, kind: str) -> list[str]:
        return [process for process, own in self.selection.kinds.items() if own == kind]

    @property
    def standard_signals(self) -> list[str]:
        """The signals with κλ = 1, whose names the inference joins with " + "."""
        joined = f" + {self.inference.signal_process} + "
        return [process for process in self.processes("signal") if f" + {process} + " in joined]

    def xsec(self, processes: Iterable[str], position: int) -> Estimate | None:
        """Add up these simulated processes after one cut, or return None if a skim hides it."""
        rows = [self.cutflow[process][position] for process in processes]
        if any(row.filtered for row in rows):
            return None
        errors = (row.xsec_error_fb or 0 for row in rows)
        return Estimate(sum(row.xsec_fb or 0 for row in rows), math.hypot(*errors))

    @property
    def final_state(self) -> str:
        """The name of the preset's final state. Results of 0.7.0 and earlier all had one."""
        return str(self.record.get("final_state", "bbll"))

    @property
    def filtered(self) -> bool:
        return any(row.filtered for rows in self.cutflow.values() for row in rows)

    @property
    def unblinded(self) -> bool:
        return self.inference.observations == "data"


def _read(path: Path, kind: type[Content]) -> Content:
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except ValidationError as error:
        raise AnalysisError(f"{path}: it is damaged ({explain(error)[:200]})") from error


def _read_if_there(path: Path, kind: type[Content]) -> Content | None:
    return _read(path, kind) if path.exists() else None


def _with_flow(bins: np.ndarray) -> tuple[float, ...]:
    inside = bins[1:-1].astype(float)
    # Nothing lies below zero in the built-in histograms, which mark their underflow as not known.
    inside[0] += np.nan_to_num(bins[0])
    inside[-1] += bins[-1]
    return tuple(inside.tolist())


def _read_distributions(
    path: Path, plots: dict[str, Plot], processes: list[str]
) -> dict[str, Distribution]:
    escapes = {ord(sign): f"%{ord(sign):02X}" for sign in "%/:;"}
    found: dict[str, Distribution] = {}
    # Given a Path, uproot does not take a colon in it for the start of an object's name.
    with uproot.open(path) as file:
        for (name, plot), process in product(plots.items(), processes):
            # Blinded data have few of them.
            if (stored := file[process.translate(escapes)].get(name)) is not None:
                edges = tuple(stored.axis().edges().tolist())
                own = found.setdefault(name.replace("/", "_"), Distribution(plot, edges, {}))
                own.by_process[process] = BinContents(
                    _with_flow(stored.values(flow=True)), _with_flow(stored.variances(flow=True))
                )
    return found


def read_results(folder: Path) -> Results:
    selection = _read(folder / "selection.json", SelectionSummary)
    record = json.loads((folder / "results.json").read_bytes())
    is_old = not selection.plots and "final_state" not in record
    plots = plots_before_format_3(record["config"]["selection"]) if is_old else selection.plots
    histograms = folder / "histograms.root"
    try:
        distributions = _read_distributions(histograms, plots, list(selection.kinds))
    except Exception as error:  # a damaged ROOT file can fail in any way
        raise AnalysisError(f"{histograms}: it is damaged, or of another run") from error
    return Results(
        cutflow=_read(folder / "cutflow.json", dict[str, tuple[CutflowRow, ...]]),
        selection=selection,
        distributions=distributions,
        training=_read(folder / "training.json", TrainingRecord),
        inference=_read(folder / "inference.json", Inference),
        scans=_read(folder / "scans.json", Scans),
        toys=_read_if_there(folder / "toys.json", ToyLimit),
        record=record,
        classifier=_read_if_there(folder / "classifier.json", ClassifierSummary),
        hypotheses=_read_if_there(folder / "points.json", PointScan),
        diagnostics=_read_if_there(folder / "diagnostics.json", Diagnostics),
    )
