class WorkflowError(Exception):
    """A fault that the user can mend; the message says how."""
