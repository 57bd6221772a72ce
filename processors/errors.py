class InputError(Exception):
    """Input that cannot give a right result; the message names the cause."""
