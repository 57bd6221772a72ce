"""Filesets, and what is known of their files before any event is read."""
