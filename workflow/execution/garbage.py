"""Makes Python look for garbage less often, in the processes that are ours alone."""

import atexit
import gc


def collect_rarely() -> None:
    """Call this at the start of a command or a worker, and never in a user's own program."""
    # By default Python looks so often that it slows imports and figures by a fifth.
    gc.set_threshold(30_000)
    # Its last search, through all that the libraries hold, would delay the exit by a second.
    atexit.register(gc.freeze)
