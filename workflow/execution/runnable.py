"""What an executor needs of a job, wherever that job runs."""

from __future__ import annotations

from typing import Protocol


class Runnable(Protocol):
    """A job that can be pickled, and needs no package but its own. Errors name it by `str`."""

    def can_run_here(self) -> bool:
        """Say whether this machine has the files and programs that the job needs."""

    def run(self) -> bytes | str:
        """Return the result, or the reason why there is none."""
