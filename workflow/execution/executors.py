"""Runs jobs in this process, in local processes or on a dask cluster, and stores each result."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ...common.files import write_whole
from ..errors import DeadWorkerError, WorkflowError
from ..terminal import progress_bar
from . import lifeline
from .garbage import collect_rarely
from .runnable import Runnable

if TYPE_CHECKING:
    from distributed import Client

NAMES = ("futures", "iterative", "dask", "casa")
CASA_SCHEDULER = "tls://localhost:8786"
_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # loky would take the import of torch for a leak, warn, and restart the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}

Result = TypeVar("Result")


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker(parent: Connection) -> None:
    lifeline.hold(parent)
    collect_rarely()


@dataclass
class Executor:
    """Where the work runs: "futures", "iterative", "dask" or "casa", or a dask `client` of yours.

    Workers start when there is first something to do. Outside an `Analysis`, use it in a `with`
    block, which ends them.

    >>> from hh_analysis import Executor
    >>> with Executor("iterative") as executor:
    ...     list(executor.map(abs, [-1, 2]))
    [1, 2]
    """

    name: str = "futures"
    workers: int = field(default_factory=all_cores)
    scheduler: str | None = None
    #: A client of your own, which is left open.
    client: Client | None = None
    _started: ExitStack = field(default_factory=ExitStack, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise WorkflowError(f"The executor must be one of {', '.join(NAMES)}, not {self.name}.")
        if self.scheduler and self.name not in ("dask", "casa"):
            raise WorkflowError("--scheduler needs --executor dask or --executor casa.")
        on_hub = os.environ.get("LABEXTENTION_FACTORY_MODULE") == "coffea_casa"
        if self.name == "casa" and not (on_hub or self.scheduler or self.client):
            raise WorkflowError(
                "This is not a coffea-casa hub. Give its scheduler with --scheduler, "
                "or use --executor futures."
            )

    @property
    def is_cluster(self) -> bool:
        return self.client is not None or self.name in ("dask", "casa")

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()
        for started in ("_pool", "_client"):
            vars(self).pop(started, None)

    def map(self, function: Callable[..., Result], *arguments: Iterable[Any]) -> Iterator[Result]:
        """Map a function on this machine's workers, since a cluster's lack torch and pyhf."""
        if self.name == "iterative" or self.workers == 1:
            yield from map(function, *arguments)
        else:
            with self._living_pool() as pool:
                yield from pool.map(function, *arguments)

    def run(
        self,
        jobs: Mapping[Path, Runnable],
        description: str,
        on_stored: Callable[[Path], object] = lambda target: None,
    ) -> dict[Path, str]:
        """Write each job's result to its path. Returns the reasons of those that gave none.

        Jobs start in the order given. `on_stored` gets each path as soon as it is written.
        """
        faults: dict[Path, str] = {}
        if not jobs:
            return faults
        with progress_bar(description) as progress:
            progress(0, len(jobs))
            for done, (target, outcome) in enumerate(self._outcomes(jobs), start=1):
                if isinstance(outcome, str):
                    faults[target] = outcome
                else:
                    write_whole(target, outcome)
                    on_stored(target)
                progress(done, len(jobs))
        return faults

    def _outcomes(self, jobs: Mapping[Path, Runnable]) -> Iterator[tuple[Path, bytes | str]]:
        left = dict(jobs)
        if self.is_cluster:
            from .cluster import run_on_cluster

            for target, outcome in run_on_cluster(self._client, jobs):
                if outcome is not None:
                    del left[target]
                    yield target, outcome
        if self.name == "iterative":
            yield from ((target, job.run()) for target, job in left.items())
        elif left:
            with self._living_pool() as pool:
                targets = {pool.submit(job.run): target for target, job in left.items()}
                for future in as_completed(targets):
                    yield targets.pop(future), future.result()

    @contextmanager
    def _living_pool(self) -> Iterator[Any]:
        try:
            yield self._pool
        except BrokenExecutor as error:
            raise DeadWorkerError from error

    @cached_property
    def _pool(self) -> Any:
        # A fork is unsafe beside threads, and Python's own spawning would rerun the user's script.
        import loky

        theirs, _ = map(self._started.enter_context, multiprocessing.Pipe(duplex=False))
        pool = loky.ProcessPoolExecutor(
            self.workers, initializer=_start_worker, initargs=(theirs,), env=_WORKER_ENVIRONMENT
        )
        self._started.callback(pool.shutdown, kill_workers=True)
        return pool

    @cached_property
    def _client(self) -> Client:
        from .cluster import connect, require_usable_workers

        address = self.scheduler or (CASA_SCHEDULER if self.name == "casa" else None)
        client = self.client or self._started.enter_context(
            connect(address, self.workers, encrypted=self.name == "casa")
        )
        require_usable_workers(client)
        return client
