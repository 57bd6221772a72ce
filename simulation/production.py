"""Fills a folder with shards, on all cores, carrying on from what is already there."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from simulation.definitions import Process
from simulation.errors import SimulationError
from simulation.generators import Generators
from simulation.shard_job import MAX_SHARDS, ShardJob
from simulation.shards import read_record, require_no_other_fileset, write_fileset


@dataclass(frozen=True)
class Production:
    fileset: Path
    made: tuple[str, ...]
    #: The cause, by shard.
    failed: Mapping[str, str]


def _physics(process: Process, name: str) -> tuple[Any, ...]:
    """All that decides what a slice's shards converge to, and which slices complete them."""
    return (
        process.model_dump(exclude={"slices"}),
        [(piece.name, piece.generate, piece.cuts) for piece in process.slices],
        [piece.pythia for piece in process.slices if piece.name == name],
    )


def missing_shards(process: Process, events: int | None, output: Path) -> Iterator[ShardJob]:
    """The jobs that bring a process to `events` hard events, shared among its slices."""
    records = {path: read_record(path) for path in (output / process.name).glob("*.root")}
    for path, record in records.items():
        name = record["slice"]
        if _physics(Process(**record["definition"]), name) != _physics(process, name):
            raise SimulationError(
                f"{path} was made from another definition of {process.name}. "
                "Give the process a new name, or choose another output folder."
            )
    one_round = sum(piece.events for piece in process.slices)
    for piece in process.slices:
        done = {
            record["index"]: record["requested_events"]
            for record in records.values()
            if record["slice"] == piece.name
        }
        left = max(1, piece.events * (events or one_round) // one_round) - sum(done.values())
        free = sorted(set(range(MAX_SHARDS)) - set(done))
        if left > len(free) * piece.events:
            raise SimulationError(f"{process.name}: a slice holds at most {MAX_SHARDS} shards.")
        for index, start in zip(free, range(0, left, piece.events), strict=False):
            yield ShardJob(process, piece, index, min(piece.events, left - start))


def _run(job: ShardJob, generators: Generators, output: Path) -> str | None:
    """Make a shard, or return why that failed."""
    kept_log = output / f"{job.name}.log"
    with tempfile.TemporaryDirectory(prefix="hh-shard-") as work:
        log = Path(work) / "log"
        log.touch()
        try:
            job.run(generators, Path(work), output)
        except SimulationError as error:
            shutil.copy(log, kept_log)
            return f"{str(error).removesuffix(f'; see {log}')}; log: {kept_log}"
    kept_log.unlink(missing_ok=True)
    return None


def simulate(
    processes: Sequence[Process],
    output: Path,
    *,
    events: int | None = None,
    workers: int = 1,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Production:
    """Bring each process in `output` to `events` hard events; by default, one shard per slice."""
    generators = Generators()
    generators.versions()
    require_no_other_fileset(output)
    with ExitStack() as stack:
        for process in processes:
            (output / process.name).mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(output / f".{process.name}.lock", timeout=0))
            except Timeout as error:
                raise SimulationError(
                    f"Another run is making {process.name} in {output}"
                ) from error
        jobs = [job for process in processes for job in missing_shards(process, events, output)]
        # Slices grow together, so that an interrupted sample is already usable.
        jobs.sort(key=lambda job: job.index)
        pool = ThreadPoolExecutor(workers)
        stack.callback(pool.shutdown, cancel_futures=True)
        running = {pool.submit(_run, job, generators, output): job for job in jobs}

        def list_shards() -> Path:
            with FileLock(output / ".fileset.lock"):
                return write_fileset(output)

        progress(0, len(jobs))
        faults = {}
        for done, future in enumerate(as_completed(running), start=1):
            if fault := future.result():
                faults[running[future].name] = fault
            list_shards()
            progress(done, len(jobs))
        made = tuple(job.name for job in jobs if job.name not in faults)
        return Production(list_shards(), made, faults)
