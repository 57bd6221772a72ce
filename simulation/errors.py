from ..common.errors import AnalysisError


class SimulationError(AnalysisError):
    """A fault that the user can mend; the message says how."""
