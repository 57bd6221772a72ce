"""MadGraph, Pythia and Delphes drivers, and the bundled samples."""
