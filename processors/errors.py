from ..common.errors import AnalysisError


class InputError(AnalysisError):
    """Input that cannot give a right result; the message names the cause."""
