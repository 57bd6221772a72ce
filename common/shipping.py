"""Carries a user's code to workers, and knows all that its results depend on."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Generic, TypeVar
from weakref import WeakKeyDictionary

from .importing import provide, users_modules
from .reading import content_digest, foresee, recording

if TYPE_CHECKING:
    from .packing import Parcel

Content = TypeVar("Content")

#: cloudpickle and numba give classes and functions random names, which say nothing of the content.
_RANDOM_NAME = re.compile(
    rb"\x8c[ $][0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}"
)
#: Where it was packed, the code goes on importing the user's very modules, and not copies.
_originals: WeakKeyDictionary[object, Mapping[str, ModuleType]] = WeakKeyDictionary()


def _digest(pickled: bytes, *more: object) -> str:
    rest = repr(more).encode() if any(more) else b""
    return hashlib.sha256(_RANDOM_NAME.sub(b"", pickled) + rest).hexdigest()


def _digests(paths: set[str]) -> tuple[tuple[str, str], ...]:
    return tuple((path, digest) for path in sorted(paths) if (digest := content_digest(path)))


def code_digest(content: object) -> str:
    """Return a digest of code and of the files that it names, wherever they stand."""
    from .packing import pack

    packed = pack(content, without="files")
    return _digest(packed.pickled, sorted({digest for _, digest in _digests(packed.paths)}))


@lru_cache(maxsize=8)
def _opened(shipped: Shipped[object]) -> Parcel:
    """Kept by the files too, since the code may remember what it has read."""
    from .packing import unpack

    return unpack(shipped.pickled)


@dataclass(frozen=True)
class Shipped(Generic[Content]):
    """An object with all the user's code and data that it refers to."""

    pickled: bytes = field(repr=False)
    #: The files and the environment variables that it reads, with their digests and values.
    files: tuple[tuple[str, str], ...] = ()
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    #: A digest of its answers in a trial. It follows what nothing else shows, such as a library.
    answers: str = ""
    #: A digest of the part of it that decides its results, unless all of it does.
    essence: str = ""

    @staticmethod
    def of(
        content: Content, trial: Callable[[Content], str] | None = None, essence: object = None
    ) -> Shipped[Content]:
        """`trial` runs a copy, which shows the files that it opens, and returns its `answers`.

        `essence` is the content without what decides no result, such as the labels of axes.
        """
        from .packing import pack, unpack

        packed = pack(content)
        deciding = "" if essence is None else _digest(pack(essence, without="lines").pickled)
        copy = unpack(packed.pickled, lacking=users_modules()).content
        with recording(packed.paths if trial else None):
            answers = trial(copy) if trial else ""
        variables = tuple((name, os.environ[name]) for name in sorted(packed.variables))
        shipped: Shipped[Content] = Shipped(
            packed.pickled, _digests(packed.paths), variables, answers, deciding
        )
        _originals[shipped] = packed.modules
        foresee(dict(shipped.files))
        return shipped

    @property
    def fingerprint(self) -> str:
        """A cache key that changes with the code, and with every value and file that it uses."""
        content = self.essence.encode() or self.pickled
        return _digest(content, self.files, self.variables, self.answers)

    def holds_here(self) -> bool:
        """Tell whether this process would now read the same files and variables."""
        return all(content_digest(path) == digest for path, digest in self.files) and all(
            os.environ.get(name) == value for name, value in self.variables
        )

    def open(self) -> Content:
        content, modules = _opened(self)
        provide(_originals.get(self, modules))
        foresee(dict(self.files))
        return content
