"""The select stage: checks every file first, then runs the chunks that are not yet on disk."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from processors.coverage import gaps
from processors.result import Selection
from workflow.cache import code_digest, digest
from workflow.config import Config
from workflow.errors import WorkflowError
from workflow.executors import Executor
from workflow.fileset import Dataset, Source


@dataclass(frozen=True)
class Survey:
    """What is known of the files before any event is read."""

    datasets: Sequence[Dataset]
    config: Config
    folder: Path
    #: From `processors.jobs.Inspect`, with the key of the file's state. Good files only.
    facts: Mapping[Source, Mapping[str, Any]]
    skipped: Mapping[str, str]

    @property
    def key(self) -> str:
        chunk_size = self.config.input.chunk_size
        return digest(self.datasets, list(self.facts.values()), self.skipped, chunk_size)


def _status(source: Source) -> os.stat_result | None:
    return None if source.is_remote else Path(source.location).stat()


def _job_arguments(source: Source, dataset: Dataset, config: Config) -> tuple[Any, ...]:
    status = _status(source)
    stamp = (status.st_size, status.st_mtime_ns) if status else None
    return source.location, source.tree, dataset.kind == "data", config.selection_settings, stamp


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


def survey_files(
    datasets: Sequence[Dataset], config: Config, folder: Path, executor: Executor
) -> Survey:
    folder.mkdir(parents=True, exist_ok=True)
    bad, targets, to_inspect = {}, {}, {}
    for dataset in datasets:
        for source in dataset.sources:
            try:
                status = _status(source)
            except OSError as error:
                bad[source.location] = str(error.strerror).lower()
                continue
            arguments = _job_arguments(source, dataset, config)
            # Unlike the modification time, the change time cannot be set back.
            key = digest(arguments, status and status.st_ctime_ns, code_digest("processors"))
            targets[source] = folder / f"{key}.json"
            if source.is_remote or not targets[source].exists():
                to_inspect[targets[source]] = arguments
    if to_inspect:
        from processors.jobs import Inspect

        jobs = {target: Inspect(*arguments) for target, arguments in to_inspect.items()}
        for target, reason in executor.run(jobs, "Checking files").items():
            bad[jobs[target].location] = reason

    facts: dict[Source, dict[str, Any]] = {}
    originals: dict[tuple[str, int], str] = {}
    for source, target in targets.items():
        if source.location not in bad:
            found = json.loads(target.read_text())
            original = originals.setdefault((found["uuid"], found["bytes"]), source.location)
            if original != source.location:
                bad[source.location] = f"it is a copy of {original}, so it is listed twice"
            else:
                facts[source] = {**found, "key": digest(target.stem, found)}
    _require_skippable(dict(sorted(bad.items())), datasets, config)
    for source, found in facts.items():
        if faults := "coverage" in found and list(
            gaps(found["coverage"], config.selection_settings)
        ):
            raise WorkflowError(
                f"{source.location} is skimmed, and its yields would be wrong with these cuts "
                "(the jet energy variation included):" + "".join(f"\n  {f}" for f in faults)
            )
    return Survey(datasets, config, folder, facts, dict(sorted(bad.items())))


def _chunks(survey: Survey, source: Source) -> dict[Path, tuple[int, int]]:
    facts = survey.facts[source]
    count = -(-facts["entries"] // survey.config.input.chunk_size)
    edges = [facts["entries"] * index // max(count, 1) for index in range(count + 1)]
    return {survey.folder / f"{facts['key']}-{a}-{b}.npz": (a, b) for a, b in pairwise(edges)}


def select(survey: Survey, executor: Executor) -> Selection:
    from processors.combine import ProcessedDataset, ProcessedFile, combine

    config, bad = survey.config, dict(survey.skipped)
    missing: dict[Path, tuple[Any, ...]] = {
        target: (*_job_arguments(source, dataset, config), *entries)
        for dataset in survey.datasets
        for source in dataset.sources
        if source in survey.facts
        for target, entries in _chunks(survey, source).items()
        if not target.exists()
    }
    if missing:
        from processors.jobs import Select

        jobs = {target: Select(*arguments) for target, arguments in missing.items()}
        for target, reason in sorted(executor.run(jobs, "Selecting").items()):
            job = jobs[target]
            bad[job.location] = f"{reason}, in entries {job.start} to {job.stop}"
        _require_skippable(bad, survey.datasets, config)

    def processed(dataset: Dataset) -> ProcessedDataset:
        files = tuple(
            ProcessedFile(
                tuple(_chunks(survey, source)),
                survey.facts[source].get("sum_weights"),
                filtered="coverage" in survey.facts[source],
            )
            for source in dataset.sources
            if source.location not in bad
        )
        metadata = dataset.metadata
        return ProcessedDataset(
            name=dataset.name,
            process=dataset.process,
            kind=dataset.kind,
            kappa_lambda=metadata.kappa_lambda,
            xsec_fb=metadata.xsec_fb,
            full_xsec_fb=metadata.full_xsec_fb,
            sum_weights=metadata.sum_weights,
            variations=tuple(config.variations.jet_scales(is_data=metadata.data)),
            files=files,
        )

    return combine([processed(dataset) for dataset in survey.datasets], bad)
