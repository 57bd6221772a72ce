"""Chooses the headline among the signals of a fileset, and finds those to be reweighted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...processors.definition.items import Hypothesis
from ...processors.result import STANDARD_MODEL
from ..errors import WorkflowError
from .fileset import Dataset

#: Each holds a copy of its signal's scores in memory.
MAX_REWEIGHTED = 200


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
    """Return the hypothesis that the report is about: the Standard Model's, or else the first."""
    signals = [dataset for dataset in datasets if dataset.kind == "signal"]
    _require_stated_hypotheses(signals)
    names = [dataset.hypothesis for dataset in signals]
    return STANDARD_MODEL if STANDARD_MODEL in names else next(iter(names), None)


def with_headline_only(datasets: Sequence[Dataset]) -> tuple[Dataset, ...]:
    kept = (None, headline(datasets))
    return tuple(dataset for dataset in datasets if dataset.hypothesis in kept)


def by_source(
    items: Sequence[Hypothesis], datasets: Sequence[Dataset]
) -> dict[str, Sequence[Hypothesis]]:
    """Group the items by the fileset's hypothesis that they reweight, and refuse unclear ones."""
    if len(items) > MAX_REWEIGHTED:
        raise WorkflowError(
            f"The definition has {len(items)} Hypothesis items, of at most {MAX_REWEIGHTED}."
        )
    known = {d.hypothesis for d in datasets if d.hypothesis and d.metadata.kappa_lambda == 1}
    taken = {STANDARD_MODEL, *(dataset.hypothesis for dataset in datasets)}
    labels = {name for dataset in datasets for name in (dataset.name, dataset.process)}
    groups: dict[str, Sequence[Hypothesis]] = {}
    for item in items:
        if item.of not in known:
            listing = ", ".join(sorted(known)) or "none"
            raise item.fault(f"the fileset has no hypothesis {item.of!r}; it has {listing}")
        if item.name in taken or any(name.endswith(f" ({item.name})") for name in labels):
            raise item.fault("that name is taken; choose another")
        taken.add(item.name)
        groups[item.of] = (*groups.get(item.of, ()), item)
    return groups


def headline_note(datasets: Sequence[Dataset], reweighted: Sequence[str] = ()) -> str | None:
    """Say which signal a result is about, unless the Standard Model's is the only one."""
    name = headline(datasets)
    names = {*(dataset.hypothesis for dataset in datasets), *reweighted} - {None}
    sentences = [f"The signal here is the hypothesis {name}."]
    if name != STANDARD_MODEL:
        sentences.append("σ_SM stands for the cross section that its datasets state.")
    if len(names) > 1:
        sentences.append(f"points.json has the limits of all {len(names)} hypotheses.")
    return " ".join(sentences) if len(sentences) > 1 else None
