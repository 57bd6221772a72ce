"""Watches which files a user's code reads, so that the cache can know them all."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from .errors import DefinitionError
from .files import file_digest

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", os.path.expanduser("~/."))  # noqa: PTH111
#: Code is known by what it holds, and the others are the caches of Python and numba.
_CODE = (".py", ".pyc", ".nbi", ".nbc")

_read: ContextVar[set[str] | None] = ContextVar("read", default=None)
#: By absolute path: what the user's code has written itself, and the digests that the cache knows.
_written: set[str] = set()
_foreseen: dict[str, str] = {}


def installed_folders() -> tuple[str, ...]:
    """Return the folders that hold libraries, each with a final slash."""
    # A software stack may put its libraries anywhere on the path, but pip leaves its records there.
    with_records = (each for each in sys.path if any(Path(each).glob("*.dist-info")))
    folders = (*site.getsitepackages(), *with_records, sysconfig.get_path("stdlib"))
    return tuple(f"{Path(folder).resolve()}/" for folder in folders)


def _absolute(path: str) -> str:
    return os.path.realpath(path)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (read := _read.get()) is None or isinstance(arguments[0], int):
        return
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            return  # a library reads its own settings
    path = os.fsdecode(arguments[0])
    if arguments[2] & os.O_WRONLY or arguments[2] & os.O_CREAT:
        _written.add(_absolute(path))
    else:
        read.add(path)


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


@lru_cache(maxsize=4096)
def _digest_at(path: str, *state: int) -> str:
    return file_digest(Path(path))


def content_digest(path: str) -> str | None:
    """Return None unless it is a readable file of data that the user's code has not written."""
    try:
        whole = _absolute(path)
        if path.endswith(_CODE) or whole in _written or not Path(whole).is_file():
            return None
        status = Path(whole).stat()
        return _digest_at(whole, status.st_ino, status.st_size, status.st_ctime_ns)
    except (OSError, ValueError):
        return None


@contextmanager
def recording(read: set[str] | None) -> Iterator[None]:
    """Add to `read` the user's files that this thread opens. With None, watch nothing."""
    opened = None if read is None else set[str]()
    if read is not None:
        _listen()
    token = _read.set(opened)
    try:
        yield
    finally:
        _read.reset(token)
        if opened and read is not None:
            others = (*_SYSTEM, *installed_folders())
            read.update(p for p in opened if not (_absolute(p).startswith(others) or "-info/" in p))


def foresee(digests: Mapping[str, str]) -> None:
    """Let the user's code read these files, as long as they have these contents."""
    _foreseen.update({_absolute(path): digest for path, digest in digests.items()})


@contextmanager
def only_foreseen_files() -> Iterator[None]:
    """Refuse code that reads a file which the cache does not know. A `recording` takes any."""
    if _read.get() is not None:
        yield
        return
    with recording(read := set[str]()):
        yield
    for path in sorted(read):
        if (digest := content_digest(path)) and _absolute(path) not in _foreseen:
            raise DefinitionError(
                f"it reads {path}, whose name it works out only for some events, so the cache "
                "would miss a change. Load that file at the top of yours, or write its name in full"
            )
        if digest and digest != _foreseen[_absolute(path)]:
            raise DefinitionError(
                f"it reads {path}, which has changed since the run began, or differs on this worker"
            )
