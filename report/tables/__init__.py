"""The tables, for the page and as CSV and LaTeX."""
