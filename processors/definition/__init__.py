"""The analysis as a list: the kinds of item, the built-in list, and its variables."""
