"""Writing files whole, and telling whether they have changed."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Name `path` in the error of a write to an open file, as on a full disk: it has no name."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """Give an open file, which appears at `path` only once all is written."""
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with writing_to(path), unfinished.open("wb") as file:
            yield file
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with written_whole(path) as file:
        file.write(content)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Give an empty folder. A killed run may have left one, so hold the output folder's lock."""
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    try:
        with writing_to(path):
            yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
