"""Reads the counting and binned datacards of CMS's Combine, with Combine's own interpolation.

`reading` turns a card and its histograms into a `document`, and `building` that into a likelihood.
"""
