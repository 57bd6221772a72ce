"""Fits and limits of any pyhf workspace. It knows nothing of Higgs pairs."""
