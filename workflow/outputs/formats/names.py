"""Names that other programs can read, and that none of them keeps for itself."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping


def plain_names(names: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct plain name for each, since RooFit reads names as parts of expressions.

    Those that are plain already stay as they are, unless they are reserved.
    """
    plain = {name: re.sub(r"\W+|^(?=\d)", "_", name, flags=re.ASCII) for name in names}
    changed = [name for name in plain if plain[name] != name or name in reserved]
    taken = {*reserved, *(plain.keys() - changed)}
    for name in changed:
        while plain[name] in taken:
            plain[name] += "_"
        taken.add(plain[name])
    return plain


def renaming_notes(parameters: Mapping[str, str], place: str) -> Iterator[str]:
    """Yield a sentence on the renamed parameters, since combinations match by name."""
    if changed := [f"{old!r} is {new!r}" for old, new in parameters.items() if old != new]:
        yield f"In {place}, the parameter {', '.join(changed)}."
