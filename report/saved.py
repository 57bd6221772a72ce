"""Read a results folder."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import uproot
from pydantic import TypeAdapter

from ..stats.result import Estimate, Histogram, Inference, Scans, ToyLimit

Content = TypeVar("Content")


@dataclass(frozen=True)
class CutflowRow:
    cut: str
    events: int | None
    xsec_fb: float | None
    xsec_error_fb: float | None
    effective_events: float | None
    #: A skim has removed events that would pass this far.
    filtered: bool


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


@dataclass(frozen=True)
class LossCurve:
    training: tuple[float, ...]
    validation: tuple[float, ...]
    best_epoch: int


@dataclass(frozen=True)
class Training:
    curves: tuple[LossCurve, ...]
    signal_events: int
    background_events: int
    score_edges: tuple[float, ...]
    signal_trained: Histogram
    signal_held_out: Histogram
    background_trained: Histogram
    background_held_out: Histogram


@dataclass(frozen=True)
class CutVariable:
    """For events that pass all other cuts, at the luminosity of the run.

    The last bin includes all beyond it. Bins that lack events are NaN.
    """

    edges: tuple[float, ...]
    by_process: dict[str, Histogram]


@dataclass(frozen=True)
class Results:
    cutflow: dict[str, tuple[CutflowRow, ...]]
    selection: SelectionSummary
    n_minus_1: dict[str, CutVariable]
    training: Training
    inference: Inference
    scans: Scans
    toys: ToyLimit | None
    #: results.json, for what reproduces the run.
    record: dict[str, Any]

    def processes(self, kind: str) -> list[str]:
        return [process for process, own in self.selection.kinds.items() if own == kind]

    @property
    def standard_signals(self) -> list[str]:
        """The signals with κλ = 1, whose names the inference joins with " + "."""
        joined = f" + {self.inference.signal_process} + "
        return [process for process in self.processes("signal") if f" + {process} + " in joined]

    def xsec(self, processes: Iterable[str], position: int) -> Estimate | None:
        """Of these simulated processes together, after one cut. None if a skim hides it."""
        rows = [self.cutflow[process][position] for process in processes]
        if any(row.filtered for row in rows):
            return None
        errors = (row.xsec_error_fb or 0 for row in rows)
        return Estimate(sum(row.xsec_fb or 0 for row in rows), math.hypot(*errors))

    @property
    def as_in_paper(self) -> bool:
        """Whether the cuts and the detector are the paper's."""
        cuts = self.record.get("paper_cuts", self.record["preset"] == "paper")
        return cuts and self.selection.detector in (None, "paper")

    @property
    def filtered(self) -> bool:
        return any(row.filtered for rows in self.cutflow.values() for row in rows)

    @property
    def unblinded(self) -> bool:
        return self.inference.observations == "data"


def _read(path: Path, kind: type[Content]) -> Content:
    return TypeAdapter(kind).validate_json(path.read_bytes())


def _with_overflow(bins: np.ndarray) -> tuple[float, ...]:
    _, *inside, last, beyond = bins.tolist()
    return (*inside, last + beyond)


def _read_n_minus_1(path: Path, processes: list[str]) -> dict[str, CutVariable]:
    escapes = {ord(sign): f"%{ord(sign):02X}" for sign in "%/:;"}
    variables: dict[str, CutVariable] = {}
    # Given a Path, uproot does not take a colon in it for the start of an object's name.
    with uproot.open(path) as file:
        for process in processes:
            # Blinded data have none.
            for name, stored in file.get(f"{process.translate(escapes)}/n_minus_1", {}).items():
                name = name.partition(";")[0]
                edges = tuple(stored.axis().edges().tolist())
                variables.setdefault(name, CutVariable(edges, {})).by_process[process] = Histogram(
                    _with_overflow(stored.values(flow=True)),
                    _with_overflow(stored.variances(flow=True)),
                )
    return variables


def read_results(folder: Path) -> Results:
    selection, toys = _read(folder / "selection.json", SelectionSummary), folder / "toys.json"
    return Results(
        cutflow=_read(folder / "cutflow.json", dict[str, tuple[CutflowRow, ...]]),
        selection=selection,
        n_minus_1=_read_n_minus_1(folder / "histograms.root", list(selection.kinds)),
        training=_read(folder / "training.json", Training),
        inference=_read(folder / "inference.json", Inference),
        scans=_read(folder / "scans.json", Scans),
        toys=_read(toys, ToyLimit) if toys.exists() else None,
        record=json.loads((folder / "results.json").read_bytes()),
    )
