"""The faults that the workflow itself finds."""

from ..common.errors import AnalysisError


class WorkflowError(AnalysisError):
    """A fault that the user can mend; the message says how."""


class DeadWorkerError(WorkflowError):
    def __str__(self) -> str:
        return "A worker died, perhaps for lack of memory. The same command carries on from here."
