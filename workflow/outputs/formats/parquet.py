"""One row for each event of the fit. Only one chunk is held at a time."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from ....models.classifier import TrainedModel
from ....processors.numbering import NUMBERS, ReadNumbers
from ....processors.result import Events, SelectedDataset, Selection, in_control
from ...errors import WorkflowError
from ...execution.cache import digest
from ...execution.executors import Executor
from ...inputs.survey import Survey, input_file
from ...terminal import progress_bar

Entries = NDArray[np.int64]

FORMAT_VERSION = 1
_KAPPA_TERMS = ("kappa_c0", "kappa_c1", "kappa_c2")
_COLUMNS = {
    **dict.fromkeys(("dataset", "process", "kind", "hypothesis"), pa.string()),
    "kappa_lambda": pa.float64(),
    "file": pa.string(),
    **dict.fromkeys(("entry", *NUMBERS), pa.int64()),
    "hard_event": pa.uint64(),
    "selected": pa.bool_(),
    "region": pa.string(),
    "fold": pa.int64(),
    **dict.fromkeys(("score", "weight", *_KAPPA_TERMS), pa.float64()),
}


def _read_numbers(
    survey: Survey, wanted: Iterable[tuple[str, str, Entries]], executor: Executor
) -> dict[tuple[str, str], tuple[Path, Entries]]:
    """Read run and event numbers. Return their archive and sorted entries, by dataset and file."""
    parts = defaultdict(list)
    for name, location, entries in wanted:
        parts[name, location].append(entries)
    found, jobs = {}, {}
    for dataset in survey.datasets:
        for source in survey.good(dataset):
            if own := parts.get((dataset.name, source.location)):
                entries = np.unique(np.concatenate(own))
                key = digest(survey.facts[source].key, hashlib.sha256(entries.data).hexdigest())
                target = survey.folder / f"{key}-numbers.npz"
                found[dataset.name, source.location] = target, entries
                if not target.exists():
                    settings = survey.recipe.settings_for(dataset)
                    jobs[target] = ReadNumbers(input_file(source, dataset, settings), entries)
    if faults := executor.run(jobs, "Reading event numbers"):
        listing = "".join(f"\n  {jobs[target]}: {reason}" for target, reason in faults.items())
        raise WorkflowError(f"The event numbers cannot be read:{listing}")
    return found


def _numbers_at(stored: tuple[Path, Entries], entries: Entries) -> Mapping[str, NDArray[Any]]:
    path, known = stored
    with np.load(path) as numbers:
        return {name: numbers[name][np.searchsorted(known, entries)] for name in numbers}


@dataclass(frozen=True)
class _Part:
    dataset: SelectedDataset
    file: str
    #: If not, they lie in a control region.
    are_selected: bool
    events: Events

    @property
    def entries(self) -> NDArray[np.int64]:
        assert self.events.entry is not None
        return self.events.entry


def _parts(selection: Selection) -> Iterator[_Part]:
    for dataset in selection.datasets:
        for name in ("nominal", *[in_control("nominal")] * selection.has_controls):
            for file, events in zip(dataset.chunk_files, dataset.events(name), strict=True):
                if len(events.weight):
                    yield _Part(dataset, file, name == "nominal", events)


def _column_names(names: Sequence[str], taken: set[str]) -> dict[str, str]:
    """Users name their variables and weights, and one may be called `score`."""
    columns = {name: name for name in names}
    in_use = taken | set(names)
    for name in filter(taken.__contains__, names):
        while columns[name] in in_use:
            columns[name] += "_"
        in_use.add(columns[name])
    return columns


def _described(part: _Part, selection: Selection, luminosity_fb: float) -> dict[str, Any]:
    dataset, events = part.dataset, part.events
    scale = 1 if dataset.kind == "data" else luminosity_fb
    constants = {
        "dataset": dataset.name,
        "process": dataset.process,
        "kind": dataset.kind,
        "hypothesis": dataset.hypothesis,
        "kappa_lambda": dataset.kappa_lambda if dataset.kind == "signal" else None,
        "file": part.file,
        "selected": part.are_selected,
    }
    columns = {name: [value] * len(events.weight) for name, value in constants.items()} | {
        "entry": part.entries,
        "hard_event": events.identity,
        "weight": scale * events.weight,
        **{f"weight_{name}": scale * weight for name, weight in events.varied_weights.items()},
    }
    if events.region is not None:
        columns["region"] = np.array([None, *(r.name for r in selection.regions)])[events.region]
    if events.kappa_terms is not None and dataset.kind == "signal":
        columns |= dict(zip(_KAPPA_TERMS, events.kappa_terms.T, strict=True))
    return columns


def write_events(
    path: Path,
    survey: Survey,
    selection: Selection,
    model: TrainedModel,
    *,
    data_below: float,
    executor: Executor,
    device: str,
) -> None:
    """Write the table. It holds selected data only where their score is under `data_below`."""
    luminosity_fb, wanted, varied = survey.config.stats.luminosity_fb, [], dict[str, None]()
    for part in _parts(selection):
        wanted.append((part.dataset.source, part.file, part.entries))
        varied |= dict.fromkeys(f"weight_{name}" for name in part.events.varied_weights)
    numbers, scorer = (
        _read_numbers(survey, wanted, executor),
        model.classifier.scorer(model, device),
    )

    types = _COLUMNS | dict.fromkeys(varied, pa.float64())
    variables = _column_names(survey.recipe.selection_settings.features, set(types))
    types |= dict.fromkeys(variables.values(), pa.float32())
    facts = {"format": FORMAT_VERSION, "luminosity_fb": luminosity_fb, "data_below": data_below}
    schema = pa.schema(types, metadata={name: str(value) for name, value in facts.items()})

    def table_of(part: _Part) -> pa.Table:
        events, is_shown = part.events, np.ones(len(part.entries), bool)
        columns = _described(part, selection, luminosity_fb)
        columns |= _numbers_at(numbers[part.dataset.source, part.file], part.entries)
        if part.are_selected:
            graphs, folds = events.graphs, model.folds_of(events)
            scores = scorer(graphs.with_features(model.feature_names), folds)
            names = (variables[name] for name in graphs.feature_names)
            columns |= {"fold": folds, "score": scores}
            columns |= dict(zip(names, graphs.features.T, strict=True))
            is_shown = (scores < data_below) | (part.dataset.kind != "data")
        if part.dataset.kind != "data":
            # A nuisance that does not act on this process leaves its weight as it is.
            columns = dict.fromkeys(varied, columns["weight"]) | columns
        arrays = [
            pa.array(columns[name], kind) if name in columns else pa.nulls(len(is_shown), kind)
            for name, kind in types.items()
        ]
        return pa.table(arrays, schema=schema).filter(is_shown)

    with parquet.ParquetWriter(path, schema) as writer, progress_bar("Writing events") as progress:
        for done, table in enumerate(map(table_of, _parts(selection)), start=1):
            # An empty row group would tell that its chunk has a blinded event.
            if len(table):
                writer.write_table(table)
            progress(done, len(wanted))
