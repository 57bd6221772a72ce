"""Opens local and remote ROOT files, and says why one cannot be read."""

from __future__ import annotations

import atexit
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import uproot
from packaging.version import Version

from ..errors import InputError

_TIMEOUT_SECONDS = 60
#: Of the open files' lists of branches, as they are stored. That is about 150 of our shards.
_MOST_IDLE_BYTES = 4_000_000


def has_libdeflate() -> bool:
    """Say whether uproot can use libdeflate, which is twice as fast as zlib.

    A cluster's workers may lack it, and before 5.7.8 uproot fails on every file with it.
    """
    return bool(find_spec("deflate")) and Version(uproot.__version__) >= Version("5.7.8")


if has_libdeflate():
    uproot.compression._decompress_ZLIB.library = "deflate"


class _Idle(NamedTuple):
    """A local file between two jobs. It takes memory, but no file descriptor."""

    file: uproot.ReadOnlyDirectory
    stamp: tuple[int, ...]
    size: int


_idle: dict[str, _Idle] = {}
_idle_lock = Lock()


async def _require_ranges(response: Any) -> None:
    """Called before the body is read, which would be the whole file for every piece."""
    if response.status == 200 and "Range" in response.request_info.headers:
        raise InputError(
            "its server does not support HTTP range requests; "
            "download the file, or serve it with another program"
        )


def _options(location: str) -> dict[str, Any]:
    if location.startswith(("http://", "https://")):
        from aiohttp import ClientTimeout

        silence = ClientTimeout(sock_connect=_TIMEOUT_SECONDS, sock_read=_TIMEOUT_SECONDS)
        return {"timeout": silence, "raise_for_status": _require_ranges}
    return {"timeout": _TIMEOUT_SECONDS} if "://" in location else {}


def open_file(location: str) -> uproot.ReadOnlyDirectory:
    # A mapping keeps a colon in the name from being read as an object's path.
    return uproot.open({location: None}, array_cache=None, **_options(location))


@contextmanager
def opened_for_a_chunk(location: str) -> Iterator[uproot.ReadOnlyDirectory]:
    """A local file stays open for the next job, since a list of branches is slow to read."""
    if "://" in location:
        with open_file(location) as file:
            yield file
        return
    status = Path(location).stat()
    stamp = status.st_ino, status.st_size, status.st_ctime_ns
    with _idle_lock:
        idle = _idle.pop(location, None)
    if idle and idle.stamp != stamp:
        idle.file.close()
        idle = None
    with ExitStack() as on_error:
        file = on_error.enter_context(idle.file if idle else open_file(location))
        yield file
        idle = idle or _Idle(file, stamp, _description_bytes(file))
        on_error.pop_all()
    _leave_open(location, idle)


def _description_bytes(file: uproot.ReadOnlyDirectory) -> int:
    """Return the stored size of the file's lists of branches, or the limit if it does not say."""
    trees = file.keys(recursive=False, filter_classname="TTree", cycle=False)
    return sum(file.key(name).data_uncompressed_bytes for name in trees) or _MOST_IDLE_BYTES


def _leave_open(location: str, idle: _Idle) -> None:
    with _idle_lock:
        if other := _idle.pop(location, None):  # another thread has left the same file
            other.file.close()
        # The latest make room, since the selection comes back to the files in their order.
        while _idle and sum(each.size for each in (idle, *_idle.values())) > _MOST_IDLE_BYTES:
            _idle.popitem()[1].file.close()
        _idle[location] = idle


@atexit.register
def close_idle_files() -> None:
    with _idle_lock:
        while _idle:
            _idle.popitem()[1].file.close()


def _timed_out(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, TimeoutError) or _timed_out(error.__cause__))


def describe(error: Exception) -> str:
    message = " ".join(str(error).split())[:200]
    if _timed_out(error):
        return f"its server stalled: it sent nothing for {_TIMEOUT_SECONDS} seconds"
    if "not a ROOT file" in message:
        return "it is not a ROOT file"
    if isinstance(error, FileNotFoundError):
        return "it does not exist or cannot be reached"
    if "expected Chunk of length" in message:
        return "it is truncated, or not a ROOT file"
    return f"it cannot be read ({type(error).__name__}: {message})"
