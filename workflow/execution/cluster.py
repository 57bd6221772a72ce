"""Runs jobs on dask workers that have neither our code nor our folders."""

from __future__ import annotations

import logging
import os
import pickle
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import dask
import distributed
from distributed.versions import VersionMismatchWarning
from packaging.version import Version

from ...common.errors import AnalysisError
from ..errors import DeadWorkerError, WorkflowError
from ..terminal import say
from . import lifeline
from .runnable import Runnable

#: Jobs and results travel as bytes, so workers need only versions that can run our code.
OLDEST_ON_WORKERS = {
    "awkward": "2.8",
    "coffea": "2026.7",
    "hist": "2.9",
    "numba": "0.61",
    "numpy": "2",
    "uproot": "5.6",
}
_CONNECT_SECONDS = 15
#: A job may hold a model, so they are not all sent at once. Up to twice as many are under way.
_JOBS_AT_A_TIME = 100
#: The kinds of file that make up the code, its cards and its templates. No other goes to a worker.
SHIPPED = frozenset({".py", ".j2", ".toml", ".json", ".cc", ".h", ".f", ".tcl", ".cmnd"})


class _Client(distributed.Client):
    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except BaseException:
            self.close()  # or it holds up Python's exit for half a minute, and then warns
            raise


@contextmanager
def connect(address: str | None, workers: int, *, encrypted: bool) -> Iterator[distributed.Client]:
    """Join the scheduler at `address`, with the dask config's credentials, or start a local one."""
    if address is None:
        with (
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
                preload=[lifeline.__name__],
            ) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client
        return
    if encrypted and "://" not in address:
        address = f"tls://{address}"
    if encrypted and not address.startswith("tls://"):
        raise WorkflowError(f"coffea-casa is reached over TLS, so {address} must start with tls://")
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = _Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        if "unexpected keyword argument" in str(error):  # its answer to our first request
            raise WorkflowError(
                f"The scheduler at {address} has a dask too old for this machine's, which is "
                f"{distributed.__version__}. Use the same version on both; on coffea-casa, "
                "choose the default image."
            ) from error
        hint = " Are the TLS credentials in your dask config?" if "tls://" in address else ""
        raise WorkflowError(f"Cannot join the scheduler at {address}: {error}.{hint}") from error
    with client:
        yield client


def version_faults(machine: str, found: Mapping[str, Any], *, is_worker: bool) -> Iterator[str]:
    ours = "{}.{}".format(*sys.version_info)
    if not found["python"].startswith(f"{ours}."):
        yield f"{machine} runs Python {found['python']}, and this machine {ours}"
    for package, oldest in OLDEST_ON_WORKERS.items() if is_worker else ():
        if not found.get(package):
            yield f"{machine} lacks {package}"
        elif Version(found[package]) < Version(oldest):
            yield f"{machine} has {package} {found[package]}, but {oldest} or later is needed"


def require_usable_workers(client: distributed.Client) -> None:
    def faults() -> list[str]:
        versions: Any = client.get_versions(packages=list(OLDEST_ON_WORKERS))
        found = list(
            version_faults("The scheduler", versions["scheduler"]["packages"], is_worker=False)
        )
        for worker in versions["workers"].values():
            found += version_faults("A worker", worker["packages"], is_worker=True)
        return sorted(set(found))

    if not client.nthreads() and not faults():
        say("Waiting for a worker…", stderr=True)
        client.submit(int, pure=False).result()  # an adaptive cluster grows only for work
    if found := faults():
        raise WorkflowError("\n".join(found))


def _carrier(package: str) -> Callable[[bytes], bytes | str | None]:
    """Return a task that holds a package's files, so a worker gets the code whenever it joins.

    Being local, the functions are pickled by value, and the scheduler need not import anything.
    """

    def loaded_files() -> dict[str, bytes]:
        return {
            str(path.relative_to(root)): path.read_bytes()
            for root in map(Path, getattr(sys.modules.get(package), "__path__", []))
            for folder, _, names in os.walk(root, followlinks=True)
            for path in map(Path(folder).joinpath, names)
            if path.suffix in SHIPPED
        }

    files = loaded_files()

    def carry(pickled_job: bytes) -> bytes | str | None:
        import importlib
        import tempfile
        import threading

        worker = distributed.get_worker()
        with vars(worker).setdefault("hh_analysis_lock", threading.Lock()):
            if loaded_files() != files:
                folder = Path(tempfile.mkdtemp(dir=worker.local_directory))
                for name, content in files.items():
                    (folder / package / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / package / name).write_bytes(content)
                # A worker can outlive a run, and hold the code of an earlier one.
                for name in [n for n in sys.modules if n.partition(".")[0] == package]:
                    del sys.modules[name]
                sys.path.insert(0, str(folder))
                importlib.invalidate_caches()
            job = pickle.loads(pickled_job)  # made by run_on_cluster below, never by a user
        return job.run() if job.can_run_here() else None

    return carry


def run_on_cluster(
    client: distributed.Client, jobs: Mapping[Path, Runnable]
) -> Iterator[tuple[Path, bytes | str | None]]:
    """Yield outcomes as they finish: None for a job that its worker cannot run."""
    (package,) = {type(job).__module__.partition(".")[0] for job in jobs.values()}
    carrier, batch, waiting = _carrier(package), uuid.uuid4().hex, enumerate(jobs.items())
    finished = distributed.as_completed(loop=client.loop)
    targets: dict[Any, Path] = {}

    def submit() -> None:
        if part := list(islice(waiting, _JOBS_AT_A_TIME)):
            # dask orders tasks by their keys.
            keys = [f"{package}-{batch}-{index:09d}" for index, _ in part]
            # dask would advise users on a size that is ours to choose.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                futures = client.map(carrier, [pickle.dumps(job) for _, (_, job) in part], key=keys)
            targets.update(zip(futures, (target for _, (target, _) in part), strict=True))
            finished.update(futures)

    try:
        submit()
        for future in finished:
            if len(targets) <= _JOBS_AT_A_TIME:
                submit()
            target = targets.pop(future)
            try:
                outcome = future.result()
            except AnalysisError:
                raise
            except distributed.KilledWorker as error:
                raise DeadWorkerError from error
            except Exception as error:
                raise WorkflowError(
                    f"The cluster failed on {jobs[target]} ({type(error).__name__}: {error}). "
                    "The same command carries on from here."
                ) from error
            future.release()
            yield target, outcome
    finally:
        for future in targets:
            future.release()
