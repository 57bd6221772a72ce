"""Reads pyhf's workspace format into arrays, in a time that grows only with the file's size.

pyhf's own model holds every modifier for every sample and bin. The tests compare the two.
"""
