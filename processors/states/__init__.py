"""The final states that come with a preset. Each is a list of the items that any user has."""
