"""The run and event numbers of selected events. They are read only for an export."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....processors.numbering import ReadNumbers
from ...errors import WorkflowError
from ...execution.cache import digest
from ...execution.executors import Executor
from ...inputs.survey import Survey, job_arguments

Entries = NDArray[np.int64]


def read_numbers(
    survey: Survey, wanted: Iterable[tuple[str, str, Entries]], executor: Executor
) -> dict[tuple[str, str], tuple[Path, Entries]]:
    """By dataset and file: where the numbers are stored, and their entries in rising order."""
    parts = defaultdict(list)
    for name, location, entries in wanted:
        parts[name, location].append(entries)
    found, jobs = {}, {}
    for dataset in survey.datasets:
        for source in survey.good(dataset):
            if own := parts.get((dataset.name, source.location)):
                entries = np.unique(np.concatenate(own))
                key = digest(survey.facts[source]["key"], hashlib.sha256(entries.data).hexdigest())
                target = survey.folder / f"{key}-numbers.npz"
                found[dataset.name, source.location] = target, entries
                if not target.exists():
                    settings = survey.recipe.settings_for(dataset)
                    arguments: Any = (*job_arguments(source, dataset, settings), entries)
                    jobs[target] = ReadNumbers(*arguments)
    if faults := executor.run(jobs, "Reading event numbers"):
        listing = "".join(f"\n  {jobs[target]}: {reason}" for target, reason in faults.items())
        raise WorkflowError(f"The event numbers cannot be read:{listing}")
    return found


def numbers_at(stored: tuple[Path, Entries], entries: Entries) -> Mapping[str, NDArray[Any]]:
    path, known = stored
    with np.load(path) as numbers:
        return {name: numbers[name][np.searchsorted(known, entries)] for name in numbers}
