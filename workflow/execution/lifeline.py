"""Ends a worker with its parent, and a worker's programs (MadGraph, Pythia) with the worker."""

from __future__ import annotations

import os
import subprocess
from multiprocessing.connection import Connection

#: Waits until its input is closed, then kills its process group. A thread could not do this job:
#: compiled code can hold it up, and it dies with a worker that is killed.
_WATCHER = ("/bin/sh", "-c", "read line; kill -s KILL 0")
_watchers: list[subprocess.Popen[bytes]] = []


def hold(parent: Connection | None = None) -> None:
    """Call this in a new worker. Only its parent may hold the other end of `parent`."""
    os.setsid()
    for pipe in (subprocess.PIPE, parent.fileno()) if parent else (subprocess.PIPE,):
        _watchers.append(subprocess.Popen(_WATCHER, stdin=pipe))


def dask_setup(_worker: object) -> None:
    """dask calls this in the workers of a local cluster, which it ends with their parent."""
    hold()
