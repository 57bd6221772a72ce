"""Keeps each figure by all that it is drawn from, so that an edit redraws only those it touches."""

from __future__ import annotations

import copy
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from ...report.assembly import Drawings, write_figures
from ...report.settings import FigureSettings
from ..execution.cache import StageCache, code_up_to, copy_outputs, value_digest
from ..execution.executors import Executor
from ..outputs.writing import read_json, write_json

#: Fewer figures take less time to draw than workers take to import matplotlib.
_FEWEST_FOR_WORKERS = 6
#: Beside a figure: the config's label, or null, for each name that it has asked about.
_LABELS = "labels.json"


@dataclass
class _WatchedLabels(Mapping[str, str]):
    """Notes each name that is looked up. It cannot be listed, since that would go unnoticed."""

    given: Mapping[str, str]
    asked: dict[str, str | None] = field(default_factory=dict)

    def __getitem__(self, name: str) -> str:
        self.asked[name] = self.given.get(name)
        return self.given[name]

    def __iter__(self) -> Iterator[str]:
        raise TypeError("a figure must ask for each label by its name")

    def __len__(self) -> int:
        return len(list(iter(self)))


def _draw(
    cache: StageCache, look: FigureSettings, name: str, key: str, drawing: partial[Figure]
) -> None:
    """Draw one figure into the cache. It may run on a worker."""

    def fill(folder: Path) -> None:
        watched, labels = copy.copy(look), _WatchedLabels(look.labels)
        object.__setattr__(watched, "labels", labels)
        write_figures([(name, drawing)], folder / "outputs", watched)
        write_json(folder / _LABELS, labels.asked)

    shutil.rmtree(cache.folder(name, key), ignore_errors=True)
    cache.stage(name, key, fill)


def paint(
    cache: StageCache, executor: Executor, drawings: Drawings, folder: Path, look: FigureSettings
) -> None:
    """Do what `write_figures` does, but take from the cache each figure that is still the same."""
    cache, calls = StageCache(cache.root, "figures"), dict(drawings)
    common = replace(look, labels={}), code_up_to("report")
    keys = {name: value_digest(call, common) for name, call in calls.items()}

    def is_current(name: str) -> bool:
        if not cache.holds(name, keys[name]):
            return False
        shown = read_json(cache.folder(name, keys[name]) / _LABELS)
        return all(look.labels.get(each) == label for each, label in shown.items())

    missing = [name for name in calls if not is_current(name)]
    where = executor if len(missing) >= _FEWEST_FOR_WORKERS else Executor("iterative")
    jobs = missing, [keys[name] for name in missing], [calls[name] for name in missing]
    list(where.map(partial(_draw, cache, look), *jobs))
    copy_outputs((cache.folder(name, key) for name, key in keys.items()), folder)
