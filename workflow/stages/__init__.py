"""The stages of a run: select, train, score, limit, scan, report and export."""
