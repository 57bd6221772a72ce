"""Applies the list to a chunk of events. The index arithmetic lives here."""
