"""Reads Delphes files, NanoAOD and our own shards into one form."""
