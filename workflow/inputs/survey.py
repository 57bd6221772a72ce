"""Opens every file before any event is selected, and refuses what would give a wrong number."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...processors.definition.items import Weight
from ...processors.readers.coverage import gaps, is_skim
from ...processors.readers.generated import Generated
from ...processors.readers.shards import Shard, require_one_production, require_one_slice
from ...processors.settings import CLEANING_DR, SelectionSettings
from ..errors import WorkflowError
from ..execution.cache import code_digest, digest
from ..execution.executors import Executor
from .campaigns import luminosity_shares, without_effect
from .config import Config
from .fileset import Dataset, Source, Steps
from .findings import has_leptons_among_jets, require_data_of_their_campaigns
from .generated import sums_of_weights
from .recipe import Recipe


@dataclass(frozen=True)
class Survey:
    """What is known of the files before any event is read."""

    datasets: Sequence[Dataset]
    recipe: Recipe
    folder: Path
    #: From `processors.jobs.Inspect`, with the key of the file's state. Good files only.
    facts: Mapping[Source, Mapping[str, Any]]
    skipped: Mapping[str, str]

    @property
    def config(self) -> Config:
        return self.recipe.config

    @property
    def key(self) -> str:
        chunk_size = self.config.input.chunk_size
        campaigns = self.config.luminosities_fb, without_effect(self.datasets, self.config)
        return digest(self.datasets, list(self.facts.values()), self.skipped, chunk_size, campaigns)

    @property
    def shares(self) -> dict[str, float]:
        """By dataset: the part of the luminosity that it stands for."""
        return luminosity_shares(self.datasets, self.config)

    def of_files(self, dataset: Dataset) -> list[Mapping[str, Any]]:
        """The facts of those that have events."""
        return [facts for source in self.good(dataset) if (facts := self.facts[source])["entries"]]

    def settings(self, dataset: Dataset) -> SelectionSettings:
        settings = _settings_for(dataset, self.recipe)
        settings = replace(settings, signal_weights=self._signal_weights(dataset))
        if not has_leptons_among_jets(self.of_files(dataset)):
            return settings
        return replace(settings, delphes=replace(settings.delphes, cleaning_dr=CLEANING_DR))

    def _signal_weights(self, dataset: Dataset) -> tuple[str, ...]:
        """A weight that names signals alone belongs to their model, and not to the detector's."""
        signals = {n for d in self.datasets if d.kind == "signal" for n in d.process_names}
        return tuple(
            item.name
            for item in self.recipe.added
            if isinstance(item, Weight) and item.nominal and item.processes
            if signals >= set(item.processes) and set(item.processes) & set(dataset.process_names)
        )

    def generated(self, source: Source) -> Generated | None:
        return Generated(**found) if (found := self.facts[source].get("generated")) else None

    def sums_of_weights(self, dataset: Dataset) -> dict[Source, float | None]:
        """Return each good file's sum before any skim, or None where its events' own is that."""
        sources = self.good(dataset)
        files = {s.location: found for s in sources if (found := self.generated(s))}
        sums = sums_of_weights(dataset, files)
        return {
            source: None
            if self.is_partly_read(source)
            else sums.get(source.location, self.facts[source].get("sum_weights"))
            for source in sources
        }

    def good(self, dataset: Dataset) -> list[Source]:
        return [source for source in dataset.sources if source.location not in self.skipped]

    def shard(self, source: Source) -> Shard | None:
        return Shard(**stated) if (stated := self.facts[source].get("shard")) else None

    def steps(self, source: Source) -> Steps:
        entries = self.facts[source]["entries"]
        return ((0, entries),) if source.steps is None and entries else source.steps or ()

    def is_partly_read(self, source: Source) -> bool:
        read = sum(stop - start for start, stop in self.steps(source))
        return read < self.facts[source]["entries"]


def _settings_for(dataset: Dataset, recipe: Recipe) -> SelectionSettings:
    stated = dataset.metadata
    signs = stated.gen_weights == "signs"
    return replace(recipe.settings_for(dataset), gen_model=stated.gen_model, weight_signs=signs)


def _status(source: Source) -> os.stat_result | None:
    return None if source.is_remote else Path(source.location).stat()


def job_arguments(source: Source, dataset: Dataset, settings: SelectionSettings) -> tuple[Any, ...]:
    status = _status(source)
    stamp = (status.st_size, status.st_mtime_ns) if status else None
    return source.location, source.tree, dataset.kind == "data", settings, stamp


def _require_skippable(bad: Mapping[str, str], datasets: Sequence[Dataset], config: Config) -> None:
    listing = "".join(f"\n  {location}: {reason}" for location, reason in bad.items())
    if bad and not config.input.skip_bad_files:
        raise WorkflowError(f"Bad files (--skip-bad-files goes on without them):{listing}")
    for dataset in datasets:
        lost = [source for source in dataset.sources if source.location in bad]
        if len(lost) == len(dataset.sources):
            raise WorkflowError(f"Dataset {dataset.name} has no good file left:{listing}")
        if lost and dataset.metadata.sum_weights:
            raise WorkflowError(
                f"Dataset {dataset.name} gives only its total sum_weights, "
                f"so none of its files can be skipped:{listing}"
            )
        if lost and dataset.kind == "data":
            raise WorkflowError(
                f"Skipping a file of the data {dataset.name} would change the luminosity:{listing}"
            )


def _require_sound_shards(survey: Survey) -> None:
    by_dataset = {
        dataset.name: {source.location: survey.shard(source) for source in survey.good(dataset)}
        for dataset in survey.datasets
    }
    require_one_production({k: v for files in by_dataset.values() for k, v in files.items()})
    recipe, shift = survey.recipe, survey.config.variations.jet_energy_scale
    cuts = recipe.definition.loosest(survey.config.selection)
    for dataset in survey.datasets:
        files = by_dataset[dataset.name]
        require_one_slice(dataset.name, files)
        shards = {location: shard for location, shard in files.items() if shard}
        in_skim = is_skim(shards.values())
        moving = [
            f"{item} may move in events that it does not hold"
            for item in recipe.definition.shifts(dataset.process_names)
            if in_skim and item.origin in (each.origin for each in recipe.added)
        ]
        for location, shard in shards.items():
            if faults := [*gaps(shard, cuts, shift, in_skim=in_skim), *moving]:
                raise WorkflowError(
                    f"{location} {'is skimmed' if in_skim else 'was made with cuts'}, and its "
                    "yields would be wrong with this selection (the jet energy variation included):"
                    + "".join(f"\n  {fault}" for fault in faults)
                )


def _require_distinct_shards(survey: Survey, dataset: Dataset) -> None:
    """A shard's trials would count twice even if it had no event to be known by."""
    holders: dict[str, str] = {}
    for source in survey.good(dataset):
        for record in survey.facts[source].get("records", ()):
            if (first := holders.setdefault(record, source.location)) != source.location:
                raise WorkflowError(
                    f"{first} and {source.location} hold the same shard, which would count twice. "
                    "List a merged file or its parts, not both."
                )


def _require_sound_steps(survey: Survey, dataset: Dataset, source: Source) -> None:
    facts = survey.facts[source]
    if source.steps and source.steps[-1][1] > facts["entries"]:
        raise WorkflowError(
            f"{source.location}: its steps go up to {source.steps[-1][1]}, but it has "
            f"{facts['entries']} entries. Preprocess the fileset again."
        )
    if not survey.is_partly_read(source):
        return
    if dataset.kind == "data":
        raise WorkflowError(
            f"{source.location}: its steps leave out data, which would change the luminosity. "
            "Remove the steps."
        )
    if not any(survey.steps(other) for other in survey.good(dataset)):
        raise WorkflowError(f"The steps of dataset {dataset.name} leave out all its events.")
    generated = survey.generated(source)
    is_unskimmed = generated.is_whole if generated else "sum_weights" not in facts
    if dataset.metadata.sum_weights or not is_unskimmed:
        whole = f"dataset {dataset.name}" if dataset.metadata.sum_weights else "file"
        raise WorkflowError(
            f"{source.location}: its steps leave out events, but the sum of weights before the "
            f"skim is known only for the whole {whole}. Remove the steps."
        )


def survey_files(
    datasets: Sequence[Dataset], recipe: Recipe, folder: Path, executor: Executor
) -> Survey:
    folder.mkdir(parents=True, exist_ok=True)
    bad, targets, to_inspect = {}, {}, dict[Path, tuple[Any, ...]]()
    for dataset in datasets:
        settings = _settings_for(dataset, recipe)
        for source in dataset.sources:
            try:
                status = _status(source)
            except OSError as error:
                bad[source.location] = str(error.strerror).lower()
                continue
            arguments = job_arguments(source, dataset, settings)
            # Unlike the modification time, the change time cannot be set back.
            key = digest(arguments, status and status.st_ctime_ns, code_digest("processors"))
            targets[source] = folder / f"{key}.json"
            if source.is_remote or not targets[source].exists():
                to_inspect[targets[source]] = arguments
    if to_inspect:
        from ...processors.jobs import Inspect

        jobs = {target: Inspect(*arguments) for target, arguments in to_inspect.items()}
        for target, reason in executor.run(jobs, "Checking files").items():
            bad[jobs[target].location] = reason

    facts: dict[Source, dict[str, Any]] = {}
    originals: dict[tuple[str, int, str | None], str] = {}
    for source, target in targets.items():
        if source.location not in bad:
            found = json.loads(target.read_text())
            content = found["uuid"], found["bytes"], source.point
            original = originals.setdefault(content, source.location)
            if original != source.location:
                bad[source.location] = f"it is a copy of {original}, so it is listed twice"
            else:
                facts[source] = {**found, "key": digest(target.stem, found)}
    return without_files(Survey(datasets, recipe, folder, facts, {}), bad)


def without_files(survey: Survey, bad: Mapping[str, str]) -> Survey:
    """Leave out these files too, if the rest still gives a right answer."""
    survey = replace(survey, skipped=dict(sorted({**survey.skipped, **bad}.items())))
    _require_skippable(survey.skipped, survey.datasets, survey.config)
    _require_sound_shards(survey)
    require_data_of_their_campaigns(survey)
    for dataset in survey.datasets:
        if dataset.kind != "data":
            _require_distinct_shards(survey, dataset)
        for source in survey.good(dataset):
            _require_sound_steps(survey, dataset, source)
        survey.sums_of_weights(dataset)  # refuses them before any event is selected
    return survey
