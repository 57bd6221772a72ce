"""The analysis as a list: the kinds of item, and how a preset and a user's items are joined."""
