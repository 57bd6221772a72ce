"""The one error that this package raises for a problem that its user can mend."""

from ..common.errors import AnalysisError


class ModelError(AnalysisError):
    """The events, the device or a saved file cannot be used as asked."""
