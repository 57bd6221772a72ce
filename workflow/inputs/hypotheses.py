"""Chooses the headline among the signals of a fileset."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...processors.result import STANDARD_MODEL
from ..errors import WorkflowError
from .fileset import Dataset


def _require_stated_hypotheses(signals: Sequence[Dataset]) -> None:
    # Samples of other couplings are variants of one process, whatever their names.
    by_coupling = defaultdict(set)
    for dataset in signals:
        if dataset.metadata.hypothesis is None:
            by_coupling[dataset.metadata.kappa_lambda].add(dataset.process)
    for processes in by_coupling.values():
        if len(processes) > 1:
            raise WorkflowError(
                f"The signal processes {', '.join(sorted(processes))} need a hypothesis in their "
                f'metadata. Give each "hypothesis": "{STANDARD_MODEL}" to add them up, or '
                "different names to keep them apart."
            )


def headline(datasets: Sequence[Dataset]) -> str | None:
    """The hypothesis that the report is about: the Standard Model's, or else the first."""
    signals = [dataset for dataset in datasets if dataset.kind == "signal"]
    _require_stated_hypotheses(signals)
    names = [dataset.hypothesis for dataset in signals]
    return STANDARD_MODEL if STANDARD_MODEL in names else next(iter(names), None)


def with_headline_only(datasets: Sequence[Dataset]) -> tuple[Dataset, ...]:
    kept = (None, headline(datasets))
    return tuple(dataset for dataset in datasets if dataset.hypothesis in kept)


def headline_note(datasets: Sequence[Dataset]) -> str | None:
    name, names = headline(datasets), {dataset.hypothesis for dataset in datasets} - {None}
    sentences = [f"The signal here is the hypothesis {name}."]
    if name != STANDARD_MODEL:
        sentences.append("σ_SM stands for the cross section that its datasets state.")
    if len(names) > 1:
        sentences.append(f"points.json has the limits of all {len(names)} hypotheses.")
    return " ".join(sentences) if len(sentences) > 1 else None
