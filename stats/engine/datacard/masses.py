"""Tells which of several datacards belong to which mass."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...errors import StatsError
from .reading import channels_of, is_card


def _numbers(path: Path) -> list[float]:
    """Return the numbers in a path, where 125p5 is 125.5."""
    return [float(each.replace("p", ".")) for each in re.findall(r"\d+(?:[.p]\d+)?", str(path))]


def _rivals(paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """Find, for each card, the others that have one of its channels and so cannot join it."""
    channels = {path: channels_of(path) for path in paths if "$MASS" not in str(path)}
    rivals = {
        path: [other for other in channels if other != path and channels[other] & own]
        for path, own in channels.items()
    }
    return {path: others for path, others in rivals.items() if others}


def _mass_in_name(path: Path, rivals: Sequence[Path]) -> float:
    """Return the one number in which its path differs from theirs."""
    own, others = _numbers(path), [_numbers(each) for each in rivals]
    if all(len(each) == len(own) and each != own for each in others):
        differing = {
            mine for mine, *theirs in zip(own, *others, strict=True) if {*theirs} != {mine}
        }
        if len(differing) == 1:
            return differing.pop()
    raise StatsError(
        f"{path} and {rivals[0]} have a channel of one name. If they differ in mass, give one "
        "--mass for each card, in their order. If they hold different events, name their channels "
        "apart, as in --workspace LABEL=CARD.txt"
    )


def _given_masses(cards: Sequence[Path], masses: Sequence[float]) -> Mapping[Path, float]:
    """Return the mass of each card that has only one."""
    named = {path: own.pop() for path in cards if len(own := {*masses} & {*_numbers(path)}) == 1}
    if {*named.values()} == {*masses}:
        return named
    if (rivals := _rivals(cards)) and len(rivals) != len(masses):
        raise StatsError(
            f"{len(rivals)} datacards have channels of the same names, but {len(masses)} masses "
            "are given; give one --mass for each of them, in their order"
        )
    return dict(zip(rivals, masses, strict=False))


def files_by_mass(paths: Sequence[Path], masses: Sequence[float]) -> dict[float, list[Path]] | None:
    """Return the files to combine at each mass, or None if all are one fit.

    Without `masses`, cards that share channels take their masses from their names. Files that
    belong to no single mass take part in all.
    """
    cards = list(filter(is_card, paths))
    if len(masses) == 1 or (not masses and len(cards) < 2):
        return None
    if len({*masses}) < len(masses):
        raise StatsError("a mass is given twice")
    if masses:
        own = _given_masses(cards, masses)
    else:
        own = {path: _mass_in_name(path, others) for path, others in _rivals(cards).items()}
    by_mass = {
        m: [p for p in paths if own.get(p, m) == m] for m in sorted({*masses, *own.values()})
    }
    return by_mass or None
