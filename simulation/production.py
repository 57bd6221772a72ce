"""Fills a folder with shards, carrying on from what is already there."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .definitions import Process
from .errors import SimulationError
from .plans import Plan
from .shard_job import MAX_SHARDS, Recipe, ShardJob
from .shards import FORMAT_VERSION, read_record, records_in, require_no_other_fileset, write_fileset

#: Stores each job's result at its path and calls back with it. Returns why the others failed.
RunJobs = Callable[[Mapping[Path, ShardJob], str, Callable[[Path], object]], Mapping[Path, str]]


@dataclass(frozen=True)
class Production:
    fileset: Path
    made: tuple[str, ...]
    #: The cause, by shard.
    failed: Mapping[str, str]


def _require_same_recipe(records: Mapping[Path, Mapping[str, Any]], recipe: Recipe) -> None:
    for path, record in records.items():
        if record["format"] < FORMAT_VERSION:
            raise SimulationError(
                f"{path} is from release 0.7.0 or earlier, whose shower and detectors differ. "
                "It can still be analysed, but new shards need another output folder."
            )
        if record["detector"] != recipe.detector.name:
            raise SimulationError(
                f"{path} was made with the detector {record['detector']}, and this run has "
                f"{recipe.detector.name}. Choose another output folder."
            )
        if record["pilot"] != recipe.pilot:
            raise SimulationError(
                f"Pilot shards and others cannot share a folder, and {path} is "
                f"{'one' if record['pilot'] else 'no pilot shard'}. Choose another output folder."
            )


def _continues(process: Process, earlier: Process, slice_name: str) -> bool:
    """Whether a shard of the earlier definition is still one of this slice."""
    physics = [
        [definition.physics(piece) for piece in definition.slices if piece.name == slice_name]
        for definition in (process, earlier)
    ]
    return physics[0] == physics[1]


def missing_shards(
    process: Process, size: int | Plan | None, output: Path, recipe: Recipe
) -> list[ShardJob]:
    """Return the jobs that complete a process, in the order in which they are to run."""
    records = {path: read_record(path) for path in (output / process.name).glob("*.root")}
    for path, record in records.items():
        if not _continues(process, Process(**record["definition"]), record["slice"]):
            raise SimulationError(
                f"{path} was made from another definition of {process.name}. "
                "Give the process a new name, or choose another output folder."
            )
    if isinstance(size, Plan):
        return [job for job in size.jobs(process, recipe) if output / f"{job}.root" not in records]
    # Slices grow together, so that an interrupted sample is already usable.
    return sorted(_up_to(process, size, records, recipe), key=lambda job: job.index)


def _up_to(
    process: Process, events: int | None, records: Mapping[Path, Mapping[str, Any]], recipe: Recipe
) -> Iterator[ShardJob]:
    """Yield the jobs that bring a process to `events` hard events, shared among its slices."""
    one_round = sum(piece.events for piece in process.slices)
    for piece in process.slices:
        own = [record for record in records.values() if record["slice"] == piece.name]
        done = sum(record["requested_events"] for record in own)
        left = max(1, piece.events * (events or one_round) // one_round) - done
        free = sorted(set(range(MAX_SHARDS)) - {record["index"] for record in own})
        if left > len(free) * piece.events:
            raise SimulationError(f"{process.name}: a slice holds at most {MAX_SHARDS} shards.")
        for index, start in zip(free, range(0, left, piece.events), strict=False):
            yield ShardJob(process, piece, index, min(piece.events, left - start), recipe)


def simulate(
    processes: Sequence[Process],
    output: Path,
    recipe: Recipe,
    run_jobs: RunJobs,
    size: int | Plan | None = None,
) -> Production:
    """Bring each process in `output` to a plan, to some hard events, or to one shard per slice."""
    read_once = cache(read_record)  # a shard never changes

    def list_shards(_: Path | None = None) -> Path:
        with FileLock(output / ".fileset.lock"):
            records = records_in(output, read_once)
            _require_same_recipe(records, recipe)  # another run may have started meanwhile
            return write_fileset(output, records)

    require_no_other_fileset(output)
    _require_same_recipe(records_in(output, read_once), recipe)
    with ExitStack() as stack:
        for process in processes:
            (output / process.name).mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(output / f".{process.name}.lock", timeout=0))
            except Timeout as error:
                raise SimulationError(
                    f"Another run is making {process.name} in {output}"
                ) from error
        wanted = [job for p in processes for job in missing_shards(p, size, output, recipe)]
        jobs = {output / f"{job}.root": job for job in wanted}
        faults = run_jobs(jobs, "Shards", list_shards)

        failed = {}
        for path, job in jobs.items():
            log = path.with_suffix(".log")
            log.unlink(missing_ok=True)
            if path in faults:
                cause, _, text = faults[path].partition("\n")
                log.write_text(text)
                failed[str(job)] = f"{cause}; log: {log}"
        made = tuple(str(job) for path, job in jobs.items() if path not in faults)
        return Production(list_shards(), made, failed)
