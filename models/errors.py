"""The one error that this package raises for a problem that its user can mend."""


class ModelError(Exception):
    """The events, the device or a saved file cannot be used as asked."""
