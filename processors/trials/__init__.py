"""Tries a user's functions on a fixed sample of invented events, before any file is read."""
