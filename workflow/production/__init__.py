"""Runs the simulation, and refits its importance."""
