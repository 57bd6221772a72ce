"""Opens local and remote ROOT files, and says why one cannot be read."""

from __future__ import annotations

import atexit
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import uproot

from ..errors import InputError

_TIMEOUT_SECONDS = 60
_idle: dict[tuple[Any, ...], uproot.ReadOnlyDirectory] = {}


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
    """A local file stays open for the next chunk: NanoAOD's list of branches is slow to read."""
    if "://" in location:
        with open_file(location) as file:
            yield file
        return
    status = Path(location).stat()
    key = location, status.st_ino, status.st_size, status.st_ctime_ns
    file = _idle.pop(key, None)
    close_idle_files()
    with ExitStack() as on_error:
        file = on_error.enter_context(open_file(location) if file is None else file)
        yield file
        on_error.pop_all()
    # Another thread may have left the same file.
    if _idle.setdefault(key, file) is not file:
        file.close()


@atexit.register
def close_idle_files() -> None:
    with suppress(KeyError):
        while True:
            _idle.popitem()[1].close()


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
