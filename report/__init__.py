"""Figures, tables and the HTML page, from saved results alone."""
