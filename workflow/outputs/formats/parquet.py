"""One row for each event of the fit. Only one chunk is held at a time."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from ....models.classifier import TrainedModel
from ....models.scoring import EventScorer, held_out_scorer
from ....processors.definition.resolved import Definition
from ....processors.numbering import NUMBERS, ReadNumbers
from ....processors.result import Events, SelectedDataset, Selection, in_control, waiting_in
from ....processors.selecting.late import settled, waiting_regions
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


def _chunks(
    selection: Selection, definition: Definition
) -> Iterator[tuple[SelectedDataset, str, dict[str, Events]]]:
    """Yield each chunk's dataset, its file, and its nominal events by the name of their table."""
    names = ["nominal", *[in_control("nominal")] * selection.has_controls]
    names += [waiting_in(region.name, "nominal") for region in waiting_regions(definition)]
    for dataset in selection.datasets:
        for file, *tables in zip(dataset.chunk_files, *map(dataset.events, names), strict=True):
            if any(len(events.weight) for events in tables):
                yield dataset, file, dict(zip(names, tables, strict=True))


def _parts(selection: Selection, definition: Definition, scorer: EventScorer) -> Iterator[_Part]:
    """Yield each chunk's selected events, and then those of its control regions, with scores."""
    for dataset, file, tables in _chunks(selection, definition):
        scored = {
            name: events if name == in_control("nominal") else replace(events, score=scorer(events))
            for name, events in tables.items()
        }
        for name, events in settled(definition, scored, "nominal")[0].items():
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
    if events.fit_value is not None:
        columns["fit_value"] = np.ma.masked_array(events.fit_value, np.isnan(events.fit_value))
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
    blind_regions: Collection[str],
    executor: Executor,
    device: str,
) -> None:
    """Write the table. It lacks selected data from `data_below` up, and that of `blind_regions`."""
    luminosity_fb, wanted, varied = survey.config.stats.luminosity_fb, [], dict[str, None]()
    definition = survey.recipe.definition
    for dataset, file, tables in _chunks(selection, definition):
        entries = [each.entry for each in tables.values() if each.entry is not None]
        wanted.append((dataset.source, file, np.concatenate(entries)))
        varied |= dict.fromkeys(f"weight_{name}" for name in tables["nominal"].varied_weights)
    numbers = _read_numbers(survey, wanted, executor)
    parts = _parts(selection, definition, held_out_scorer(model, device))

    fitted = ["fit_value"] * any(region.edges for region in selection.regions)
    types = _COLUMNS | dict.fromkeys([*fitted, *varied], pa.float64())
    scored = [region.name for region in selection.regions if region.reads_score]
    variables = _column_names(survey.recipe.selection_settings.features, set(types))
    types |= dict.fromkeys(variables.values(), pa.float32())
    facts = {"format": FORMAT_VERSION, "luminosity_fb": luminosity_fb, "data_below": data_below}
    schema = pa.schema(types, metadata={name: str(value) for name, value in facts.items()})

    def table_of(part: _Part) -> pa.Table:
        events = part.events
        assert events.score is not None
        columns = _described(part, selection, luminosity_fb)
        columns |= _numbers_at(numbers[part.dataset.source, part.file], part.entries)
        if part.are_selected:
            names = (variables[name] for name in events.graphs.feature_names)
            columns |= {"fold": model.folds_of(events), "score": events.score}
            columns |= dict(zip(names, events.graphs.features.T, strict=True))
            is_shown = events.score < data_below
        else:
            lacks_score = ~np.isin(columns["region"], scored)
            columns["score"] = np.ma.masked_array(events.score, lacks_score)
            is_shown = ~np.isin(columns["region"], list(blind_regions))
        if part.dataset.kind != "data":
            is_shown[:] = True
            # A nuisance that does not act on this process leaves its weight as it is.
            columns = dict.fromkeys(varied, columns["weight"]) | columns
        arrays = [
            pa.array(columns[name], kind) if name in columns else pa.nulls(len(is_shown), kind)
            for name, kind in types.items()
        ]
        return pa.table(arrays, schema=schema).filter(is_shown)

    with parquet.ParquetWriter(path, schema) as writer, progress_bar("Writing events") as progress:
        for done, part in enumerate(parts, start=1):
            # An empty row group would tell that its chunk has a blinded event.
            if len(part.entries) and len(table := table_of(part)):
                writer.write_table(table)
            progress(done, len(wanted) * (1 + selection.has_controls))
