"""The output folder, and what goes into it."""
