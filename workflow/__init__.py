"""Runs the stages of the analysis, from the inputs of a user to the output folder."""
