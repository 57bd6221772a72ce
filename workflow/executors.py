"""Runs jobs in this process, in local processes or on a dask cluster, and stores each result."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, redirect_stderr
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workflow.cache import write_whole
from workflow.errors import WorkflowError

if TYPE_CHECKING:
    from distributed import Client

    from processors.jobs import Job

NAMES = ("futures", "iterative", "dask", "casa")
CASA_SCHEDULER = "tls://localhost:8786"


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _store(target: Path, outcome: bytes | str) -> dict[Path, str]:
    if isinstance(outcome, str):
        return {target: outcome}
    write_whole(target, outcome)
    return {}


def _run_and_store(item: tuple[Path, Job]) -> dict[Path, str]:
    return _store(item[0], item[1].run())


@dataclass
class Executor:
    """Use it in a `with` block. Workers start when there is first something to do."""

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

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()
        for started in ("_pool", "_client"):
            vars(self).pop(started, None)

    @property
    def local_workers(self) -> int:
        return 1 if self.name == "iterative" else min(self.workers, all_cores())

    def run(self, jobs: Mapping[Path, Job], description: str) -> dict[Path, str]:
        """Write each job's result to its path. Returns the reasons of those that gave none."""
        faults: dict[Path, str] = {}
        if jobs and (self.client or self.name in ("dask", "casa")):
            from workflow.cluster import run_on_cluster

            unseen = {}
            for target, outcome in run_on_cluster(self._client, jobs, description):
                if outcome is None:
                    unseen[target] = jobs[target]
                else:
                    faults |= _store(target, outcome)
            # Reading is most of the work, so sending such a file's events would gain nothing.
            jobs, description = unseen, f"{description} (local files)"
        return self._run_locally(jobs, description) | faults if jobs else faults

    def _run_locally(self, jobs: Mapping[Path, Job], description: str) -> dict[Path, str]:
        from coffea.processor import FuturesExecutor, IterativeExecutor

        options = {"desc": description, "compression": None}
        items = list(jobs.items())
        if self.name == "iterative":
            return IterativeExecutor(**options)(items, _run_and_store, {})[0]
        try:
            with redirect_stderr(io.StringIO()):  # coffea prints a traceback before it raises
                return FuturesExecutor(pool=self._pool, **options)(items, _run_and_store, {})[0]
        except BrokenExecutor as error:
            raise WorkflowError(
                "A worker died, perhaps for lack of memory. The same command carries on from here."
            ) from error

    @cached_property
    def _pool(self) -> Any:
        import loky

        # The timeout ends workers whose parent was killed; idle ones restart when needed.
        pool = loky.ProcessPoolExecutor(self.workers, timeout=60, env={"OPENBLAS_NUM_THREADS": "1"})
        self._started.callback(pool.shutdown, kill_workers=True)
        return pool

    @cached_property
    def _client(self) -> Client:
        from workflow.cluster import connect, require_usable_workers

        address = self.scheduler or (CASA_SCHEDULER if self.name == "casa" else None)
        client = self.client or self._started.enter_context(
            connect(address, self.workers, encrypted=self.name == "casa")
        )
        require_usable_workers(client)
        return client
