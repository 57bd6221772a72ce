class AnalysisError(Exception):
    """A fault that the user can mend. The message names the cause, and the file if there is one.

    >>> from hh_analysis import AnalysisError, load_config
    >>> try:
    ...     load_config(luminosity=300)
    ... except AnalysisError as error:
    ...     print(error)
    options: unknown key luminosity; did you mean luminosity_fb?
    """


class DefinitionError(AnalysisError):
    """A fault in the user's list of cuts, histograms and so on. It is never a file's fault."""


class UnsoundError(DefinitionError):
    """A fault in a user's function that does not depend on the events that showed it."""
