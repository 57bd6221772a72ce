"""Keeps each stage's files under a key of all that decides them."""

from __future__ import annotations

import hashlib
import json
import pickle
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...common.files import file_digest, scratch_folder, write_whole
from ...common.shipping import Shipped

_ROOT = Path(__file__).parents[2]
_DIGEST_LENGTH = 24
_CHECKSUMS = "checksums.json"
_STAMPS = ".stamps.json"
#: The libraries whose version can change a package's results.
LIBRARIES = {
    "processors": ("awkward", "coffea", "hist", "numba", "numpy", "uproot"),
    "models": ("dgl", "scikit-learn", "torch"),
    "stats": ("pyhf", "scipy"),
    "report": ("matplotlib", "mplhep"),
    "workflow": (),
}


def digest(*parts: Any, ordered: bool = True) -> str:
    """Return a short hash of JSON values, dataclasses and pydantic models.

    The order of a table's keys counts, since it can be that of a cutflow's rows.
    """
    text = json.dumps(
        parts,
        sort_keys=not ordered,
        default=lambda o: o.fingerprint if isinstance(o, Shipped) else vars(o),
    )
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def value_digest(*parts: Any) -> str:
    """Return a short hash of all that these results hold, arrays included.

    A function counts by its name, and one that closes over values is refused.
    """
    hashed = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=hashed.update), protocol=4)
    # Otherwise it would matter whether two equal values are one object.
    pickler.fast = True
    pickler.dump(parts)
    return hashed.hexdigest()[:_DIGEST_LENGTH]


@cache
def code_digest(package: str) -> str:
    paths = (path for folder in (package, "common") for path in sorted((_ROOT / folder).rglob("*")))
    sources = [path for path in paths if path.suffix in (".py", ".j2", ".css")]
    return digest([file_digest(p) for p in sources], [version(name) for name in LIBRARIES[package]])


def code_up_to(package: str) -> list[str]:
    """Return the digests of a package, of those whose results it reads, and of the workflow."""
    order = list(LIBRARIES)
    return [code_digest(each) for each in (*order[: order.index(package) + 1], "workflow")]


class StageCache:
    """A stage's folder exists only once it is complete. Files in its `outputs/` are for users."""

    def __init__(self, output: Path, name: str = "cache") -> None:
        self.root = output / name
        self.root.mkdir(parents=True, exist_ok=True)

    def folder(self, stage: str, key: str) -> Path:
        return self.root / f"{stage}-{key}"

    def holds(self, stage: str, key: str) -> bool:
        """Tell whether the stage's folder is there, and undamaged."""
        folder = self.folder(stage, key)
        return _read_record(folder / _CHECKSUMS) == _checksums(folder)

    def stage(self, stage: str, key: str, fill: Callable[[Path], object]) -> Path:
        """Return the stage's folder, after filling it if it is missing or damaged."""
        folder = self.folder(stage, key)
        if not self.holds(stage, key):
            with scratch_folder(self.root / f".unfinished-{stage}") as unfinished:
                (unfinished / "outputs").mkdir()
                fill(unfinished)
                (unfinished / _CHECKSUMS).write_text(json.dumps(_checksums(unfinished)))
                shutil.rmtree(folder, ignore_errors=True)
                unfinished.rename(folder)
        return folder

    @contextmanager
    def chunks(self, name: str = "chunks") -> Iterator[Path]:
        """Give a folder for the results of jobs, cleared of damaged ones.

        Only files that changed since the last run are read, since there can be very many.
        """
        folder = self.root / name
        folder.mkdir(exist_ok=True)
        known = _read_record(folder / _STAMPS) or {}
        for file, stamp in _stamps(folder).items():
            if known.get(file) != stamp and not _passes_own_checksums(folder / file):
                (folder / file).unlink()
        try:
            yield folder
        finally:
            if (stamps := _stamps(folder)) != known:
                write_whole(folder / _STAMPS, json.dumps(stamps).encode())


def _read_record(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) else None


def files_in(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}


def _checksums(folder: Path) -> dict[str, str]:
    return {n: file_digest(path) for n, path in files_in(folder).items() if n != _CHECKSUMS}


def _stamps(folder: Path) -> dict[str, list[int]]:
    """Return the size and times of each file that is named after a digest, as ours are."""
    found = {path.name: path.stat() for path in folder.glob("[0-9a-f]" * _DIGEST_LENGTH + "*")}
    return {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in found.items()}


def _passes_own_checksums(path: Path) -> bool:
    """Check an npz archive. The small results of other jobs fail, and so are made again."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # a damaged archive can fail in any way
        return False


def outputs_of(stages: Iterable[Path]) -> dict[str, Path]:
    """Return the files for users by name. A later stage's file replaces an earlier one's."""
    return {n: path for folder in stages for n, path in files_in(folder / "outputs").items()}


def copy_outputs(stages: Iterable[Path], folder: Path) -> None:
    """Copy these stages' files for users into one folder."""
    # `shutil.copytree` would report a full disk as a list of tuples.
    for name, path in outputs_of(stages).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
