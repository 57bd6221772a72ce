"""Runs a user's items on the invented events, to check them and to know when they change."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ...common.errors import AnalysisError, UnsoundError
from ...common.independence import plain
from ...common.reading import recording
from ...common.shipping import code_digest
from ..definition.items import Feature, Item, Shift
from ..definition.variables import VARIABLES
from ..result import FeatureMark
from ..selecting.candidates import as_events, as_objects, candidates
from ..selecting.evaluating import answer_of, blaming, is_users
from ..selecting.scene import Scene
from ..selecting.shifting import shifted
from ..settings import Cuts
from .sample import EVENTS, InventedFile, invented_scene

_MARK_SUMS = 16


@contextmanager
def trying() -> Iterator[None]:
    """Let a function fail, as it may on invented events, unless the fault is its own for sure."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except AnalysisError as error:
        if isinstance(error.__cause__, UnsoundError):
            raise


def _files(scene: Scene) -> Iterator[InventedFile]:
    """Yield a file with fractions, and then one for code that needs whole numbers, as for bits."""
    for whole_numbers in (False, True):
        yield InventedFile(list(scene.objects.values()), whole_numbers=whole_numbers)


def _answer(item: Item, function: Callable[..., Any], scene: Scene, cuts: Cuts) -> Any:
    """Return None if it fails on the invented events."""
    for file in _files(scene):
        with trying():
            if isinstance(item, Shift):
                moved = shifted(scene, as_objects(scene, file), item, function, cuts)
                return plain({"": moved.columns} | {n: c.columns for n, c in moved.objects.items()})
            with blaming(item, function):
                return plain(answer_of(function, as_events(candidates(scene, cuts), file)))
        if not file.has_invented:
            break
    return None


def try_items(items: Sequence[Item], cuts: Cuts) -> str:
    """Refuse a function that is not of one event at a time. Return a digest of all the answers."""
    scene, answers = invented_scene(cuts), hashlib.sha256()
    for item in items:
        for function in (each for each in vars(item).values() if callable(each) and is_users(each)):
            answers.update(repr(_answer(item, function, scene, cuts)).encode())
    return answers.hexdigest()


def mark_of(feature: Feature) -> FeatureMark:
    """Return what tells this feature from another of its name, whatever the settings are."""
    sums: tuple[float, ...] = ()
    with recording(set()):
        answer = _answer(feature, feature.variable, invented_scene(Cuts()), Cuts())
    with suppress(TypeError, ValueError):
        values = np.array(answer, np.float64).reshape(EVENTS)
        # Compressed, so that the largest values do not hide a change of the others.
        values = np.nan_to_num(np.arcsinh(values), nan=-1.5, posinf=100, neginf=-100)
        parts = values.reshape(_MARK_SUMS, -1)
        # Unequal shares also tell when events have only exchanged their values.
        shares = np.linspace(1, 2, parts.shape[1])
        sums = tuple(np.concatenate([np.abs(parts) @ shares, parts @ shares]).tolist())
    return FeatureMark(sums, code_digest(feature.variable))


def marks_of(features: Iterable[Feature]) -> dict[str, FeatureMark]:
    """Return the marks of those that are not built in, by name."""
    return {f.name: mark_of(f) for f in features if f.variable is not VARIABLES.get(f.name)}
