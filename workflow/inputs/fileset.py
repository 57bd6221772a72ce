"""Reads and checks coffea's JSON filesets, resolves their paths, and joins those of one run."""

from __future__ import annotations

import glob
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...common.documents import explain, read_document
from ...processors.result import STANDARD_MODEL, Kind
from ..errors import WorkflowError
from ..terminal import say
from .config import Config
from .metadata import KEYS, Metadata, meaning

BUNDLE = Path(__file__).resolve().parents[2] / "simulation" / "samples" / "fileset.json"
#: In place of a path, it names the preset's own samples.
BUNDLED = "bundled"
#: Likewise its X → hh samples, which lie wherever the package is installed.
RESONANCES = "bundled:resonances"
_MAX_MEGABYTES = 64
#: With the other names that they go by. coffea writes more keys, and none of those is needed.
_DATASET_KEYS = {"files": "file(name|list)s?", "metadata": "meta", "treename": "tree|objectpath"}
_NOMINAL = "nominal"

#: The folder of the samples, by each preset that has some.
BUNDLE_FOLDERS = {"paper": ".", "extended": ".", "hl-lhc": "hl-lhc", "bbyy": "bbyy"}

Steps = tuple[tuple[int, int], ...]


def bundle(preset: str) -> Path:
    """Return the fileset of the samples that come with a preset."""
    return BUNDLE.parent / BUNDLE_FOLDERS[preset] / BUNDLE.name


@dataclass(frozen=True)
class Source:
    #: An absolute path or a URL.
    location: str
    tree: str | None
    #: The ranges of entries to read, in rising order. None for all.
    steps: Steps | None = None
    #: The signal point to read, of a file that has several.
    point: str | None = None

    @property
    def label(self) -> str:
        """The name that tells these events apart from all others of a run."""
        return f"{self.location} ({self.point})" if self.point else self.location

    @property
    def is_remote(self) -> bool:
        return "://" in self.location


@dataclass(frozen=True)
class Dataset:
    name: str
    sources: tuple[Source, ...]
    metadata: Metadata

    @property
    def process(self) -> str:
        return self.metadata.process or self.name

    @property
    def process_names(self) -> tuple[str, ...]:
        """Its process's name, and the one in its fileset, before hypotheses were set apart."""
        return tuple({self.process: 0, self.process.removesuffix(f" ({self.hypothesis})"): 0})

    @property
    def kind(self) -> Kind:
        return "data" if self.metadata.data else "signal" if self.metadata.signal else "background"

    @property
    def hypothesis(self) -> str | None:
        return (self.metadata.hypothesis or STANDARD_MODEL) if self.metadata.signal else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is listed twice")
    return dict(pairs)


def _locations(name: str, folder: Path, xcache: str) -> list[str]:
    if xcache and (stored := re.fullmatch(r"root://[^/]+/(/?.*)|(/store/.*)", name)):
        return [f"{xcache.rstrip('/')}/{stored[1] or stored[2]}"]
    if "://" in name and not name.startswith("file://"):
        return [name]
    path = Path(name.removeprefix("file://")).expanduser()
    # Path.glob takes no absolute pattern.
    pattern = glob.escape(str(path)) if (folder / path).exists() else str(path)
    matches = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    # A pattern without a match stays, to be reported with the other missing files.
    return [str((folder / match).resolve()) for match in sorted(matches) or [str(path)]]


def _steps(name: str, written: Any) -> Steps | None:
    if written is None:
        return None
    # uproot also takes the edges alone.
    are_edges = isinstance(written, list) and len(written) > 1 and type(written[0]) is int
    pairs = list(map(list, pairwise(written))) if are_edges else written
    if not isinstance(pairs, list) or not all(
        isinstance(pair, list) and [type(edge) for edge in pair] == [int, int] for pair in pairs
    ):
        raise ValueError(f"the steps of {name} must be a list of [start, stop]")
    edges = [edge for pair in sorted(pairs) for edge in pair]
    if any(low > high for low, high in pairwise([0, *edges])):
        raise ValueError(f"the steps of {name} must rise from 0 or more, and not overlap")
    steps: list[tuple[int, int]] = []
    for start, stop in sorted(pairs):
        if start < stop:
            steps.append((steps.pop()[0] if steps and steps[-1][1] == start else start, stop))
    return tuple(steps)


def _sources(files: Any, default_tree: Any, folder: Path, xcache: str) -> Iterator[Source]:
    files = [files] if isinstance(files, str) else files
    if not files or not isinstance(files, list | dict):
        raise ValueError('"files" must list at least one file')
    for name in files:
        if not isinstance(name, str):
            raise ValueError(f"{name} is not the name of a file")
        tree = files[name] if isinstance(files, dict) else default_tree
        steps = _steps(name, tree.get("steps")) if isinstance(tree, dict) else None
        tree = tree.get("object_path") if isinstance(tree, dict) else tree
        if not isinstance(tree, str | None):
            raise ValueError(f"{tree} is not the name of a tree")
        if suffixed := re.fullmatch(r"(.*\.root):([\w/;-]+)", name):
            name, tree = suffixed.groups()
        yield from (Source(place, tree, steps) for place in _locations(name, folder, xcache))


def _dataset(name: str, entry: Any, folder: Path, xcache: str) -> Dataset:
    if not isinstance(entry, dict):
        raise ValueError('it must have the form {"files": […], "metadata": {…}}')
    stated = entry.get("metadata") or {}
    if not isinstance(stated, dict):
        raise ValueError('"metadata" must map keys to values')
    others = {key: value for key, value in entry.items() if key not in _DATASET_KEYS}
    for key, value in others.items():
        if (guess := meaning(key, _DATASET_KEYS)) and guess not in entry:
            raise ValueError(f"unknown key {key}; did you mean {guess}?")
        if key in KEYS and stated.get(key) != value:
            raise ValueError(f"{key} is not read here; it belongs in the metadata")
    try:
        # Other tools' keys can mislead here just as they can in the metadata.
        metadata = Metadata.model_validate(others | stated)
    except ValidationError as error:
        raise ValueError(explain(error, "metadata")) from error
    sources = _sources(entry.get("files"), entry.get("treename"), folder, xcache)
    return Dataset(name, tuple(replace(s, point=metadata.gen_model) for s in sources), metadata)


def _with_hypotheses_apart(datasets: Sequence[Dataset]) -> Iterator[Dataset]:
    """Datasets of one process are added, so a process of several hypotheses is split."""
    hypotheses = Counter(process for process, _ in {(d.process, d.hypothesis) for d in datasets})
    for dataset in datasets:
        if hypotheses[dataset.process] > 1 and dataset.hypothesis != STANDARD_MODEL:
            renamed = {"process": f"{dataset.process} ({dataset.hypothesis})"}
            dataset = replace(dataset, metadata=dataset.metadata.model_copy(update=renamed))
        yield dataset


def _sample(dataset: Dataset) -> tuple[Any, ...]:
    """Return what datasets must share to be added up."""
    return dataset.process, dataset.hypothesis, dataset.metadata.kappa_lambda


def _without_variations(datasets: Sequence[Dataset]) -> list[Dataset]:
    nominal = {_sample(dataset) for dataset in datasets if dataset.metadata.variation == _NOMINAL}
    varied = [
        dataset.name
        for dataset in datasets
        if _sample(dataset) in nominal and dataset.metadata.variation not in (None, _NOMINAL)
    ]
    if varied:
        say(f"Left out, as variations of a nominal dataset: {', '.join(varied)}", stderr=True)
    return [dataset for dataset in datasets if dataset.name not in varied]


def _conflicts(datasets: Sequence[Dataset]) -> Iterator[str]:
    listed = Counter(source.label for dataset in datasets for source in dataset.sources)
    yield from (f"{location} is listed twice" for location, count in listed.items() if count > 1)
    kinds = Counter(process for process, _ in {(d.process, d.kind) for d in datasets})
    for process, count in kinds.items():
        if count > 1:
            yield f"process {process} mixes signal, background or data"
    variations: dict[tuple[Any, ...], Any] = {}
    for dataset in datasets:
        own = dataset.metadata.variation or _NOMINAL
        if (first := variations.setdefault(_sample(dataset), own)) != own:
            yield (
                f"dataset {dataset.name}: its variation {own} would be added to the variation "
                f"{first} of process {dataset.process}; list only the nominal datasets"
            )
    stated: dict[str, dict[str, float]] = {}
    for dataset in datasets:
        name, parameters = dataset.hypothesis, dataset.metadata.parameters
        if name and parameters and stated.setdefault(name, parameters) != parameters:
            yield f"dataset {dataset.name}: hypothesis {name} already has other parameters"


def reconciled(
    datasets: Sequence[Dataset], origin: object, faults: Sequence[str] = ()
) -> tuple[Dataset, ...]:
    """Return the datasets as they go together, or raise their conflicts and any other `faults`."""
    datasets = _without_variations(datasets)
    if faults := [*faults, *_conflicts(datasets)]:
        raise WorkflowError("\n".join(f"{origin}: {fault}" for fault in faults))
    return tuple(_with_hypotheses_apart(datasets))


def load_fileset(path: str | Path = BUNDLE, *, xcache: str = "") -> tuple[Dataset, ...]:
    path = Path(path).expanduser()
    document = read_document(
        path, lambda text: json.loads(text, object_pairs_hook=_without_repeats), _MAX_MEGABYTES
    )
    if not isinstance(document, dict) or not document:
        raise WorkflowError(f"{path}: a fileset maps the names of datasets to their files")
    datasets, faults = [], []
    for name, entry in document.items():
        try:
            datasets.append(_dataset(name, entry, path.parent, xcache))
        except (ValueError, RuntimeError, OSError) as error:  # the last two from odd paths
            faults.append(f"dataset {name}: {error}")
    return reconciled(datasets, path, faults)


def _path_of(fileset: str | Path, preset: str) -> str | Path:
    if preset not in BUNDLE_FOLDERS and fileset in (BUNDLED, RESONANCES):
        raise WorkflowError(f"The preset {preset} has no samples; give yours with --fileset.")
    if fileset != RESONANCES:
        return bundle(preset) if fileset == BUNDLED else fileset
    path = bundle(preset).parent / "resonances/fileset.json"
    if not path.exists():
        raise WorkflowError(f"The preset {preset} has no {RESONANCES}; use --preset hl-lhc.")
    return path


def joined_datasets(filesets: Sequence[str | Path], config: Config) -> tuple[Dataset, ...]:
    datasets, origins = [], dict[str, str | Path]()
    for fileset in filesets:
        for dataset in load_fileset(_path_of(fileset, config.preset), xcache=config.input.xcache):
            if dataset.name in origins:
                raise WorkflowError(
                    f"Dataset {dataset.name} is in both {origins[dataset.name]} and {fileset}. "
                    'To add two datasets up, give them different names and the same "process".'
                )
            origins[dataset.name] = fileset
            datasets.append(dataset)
    return reconciled(datasets, " + ".join(map(str, filesets)))
