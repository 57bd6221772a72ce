"""Chooses the signal that the stages after `select` train on and set a limit for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..errors import WorkflowError
from .fileset import STANDARD_MODEL, Dataset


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


def one_hypothesis(datasets: Sequence[Dataset]) -> tuple[tuple[Dataset, ...], str | None]:
    """The datasets without the signals of other hypotheses, and a note if any were left out."""
    signals = [dataset for dataset in datasets if dataset.kind == "signal"]
    _require_stated_hypotheses(signals)
    names = list(dict.fromkeys(dataset.hypothesis for dataset in signals if dataset.hypothesis))
    if len(names) < 2:
        return tuple(datasets), None
    if STANDARD_MODEL not in names:
        raise WorkflowError(
            f"A limit is for one signal hypothesis, but the fileset has {', '.join(names)} and no "
            f'"{STANDARD_MODEL}". Give each a fileset of its own; select takes them together.'
        )
    others = ", ".join(name for name in names if name != STANDARD_MODEL)
    return (
        tuple(dataset for dataset in datasets if dataset.hypothesis in (None, STANDARD_MODEL)),
        f"The signal is the hypothesis {STANDARD_MODEL}. Left out: {others}.",
    )
