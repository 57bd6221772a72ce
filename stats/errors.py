"""Failures whose message is meant for the user."""

from ..common.errors import AnalysisError


class StatsError(AnalysisError):
    """No trustworthy number can be given; the message says why."""


class NoLimitError(StatsError):
    """The fits work, but no signal strength is excluded."""


class NegativeBackgroundError(StatsError):
    """Without signal a bin expects a negative count, so μ can be fitted but has no limit."""


class EmptyRegionError(StatsError):
    """A bin that the user has chosen has no background."""
