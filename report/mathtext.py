"""Tells whether a user's label holds LaTeX, and whether matplotlib can typeset it."""

from __future__ import annotations

import re
from functools import cache

#: Longer formulae fit on no figure, and can take minutes to parse.
_MAX_LENGTH, _MAX_DEPTH = 300, 6
_RAW = "To keep its backslashes, write r\"…\" in Python and '…' in TOML"


def pieces_of(label: str) -> list[str]:
    """Split a label into text and formulae in turn. Dollar signs that do not pair up are text."""
    pieces = re.split(r"(?<!\\)\$", label)
    return pieces if len(pieces) % 2 else [label]


def _depth(formula: str) -> int:
    depth = deepest = 0
    for sign in formula:
        depth += (sign == "{") - (sign == "}")
        deepest = max(deepest, depth)
    return deepest


@cache
def fault_of(label: str) -> str | None:
    """Say why the formulae of a label cannot be typeset, or return None."""
    if not (formulae := pieces_of(label)[1::2]):
        return None
    if len(label) > _MAX_LENGTH or max(map(_depth, formulae)) > _MAX_DEPTH:
        return (
            f"a label with LaTeX may have at most {_MAX_LENGTH} characters, and {_MAX_DEPTH} "
            "levels of braces"
        )
    from matplotlib.mathtext import MathTextParser

    for formula in formulae:
        if not formula.isprintable():
            return f"the label {label!r} holds a control character. {_RAW}"
        try:
            MathTextParser("path").parse(f"${formula}$")
        except (ValueError, RecursionError) as error:
            cause = re.sub(
                r"^\w+Exception: |,? found .*|\s*\(at char.*", "", str(error).splitlines()[-1]
            )
            return f"the LaTeX ${formula}$ cannot be typeset ({cause}). A plain dollar sign is \\$"
    return None
