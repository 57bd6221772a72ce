"""The limit of one point of a patchset, as a job. Unpickling it needs no library of the fit."""

from __future__ import annotations

import gzip
import json
from dataclasses import asdict, dataclass
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ...common.errors import AnalysisError

if TYPE_CHECKING:
    from ...stats.engine.loading import Background


def pack(document: Any) -> bytes:
    """Small enough to travel with each job, and with a checksum."""
    return gzip.compress(json.dumps(document, default=asdict).encode(), compresslevel=3, mtime=0)


def unpack(packed: bytes) -> Any:
    return json.loads(gzip.decompress(packed))


@lru_cache(maxsize=1)
def background_of(packed: bytes, measurement: str | None) -> Background:
    """Each worker loads it once for all its points."""
    from ...stats.engine.loading import Background

    return Background(unpack(packed), measurement)


@dataclass(frozen=True)
class PointJob:
    name: str
    values: tuple[Any, ...]
    #: Both packed.
    operations: bytes
    background: bytes
    measurement: str | None
    cl: float

    def __str__(self) -> str:
        return f"the point {self.name}"

    def can_run_here(self) -> bool:
        try:
            import_module("...stats.scans.points", __package__)
        except ImportError:
            return False
        return True

    def run(self) -> bytes | str:
        from ...stats.limits import exclusion_of
        from ...stats.scans.points import point_of

        try:
            background = background_of(self.background, self.measurement)
            exclusion = exclusion_of(background.patched(unpack(self.operations)), cl=self.cl)
        except AnalysisError as error:
            return str(error)
        except Exception as error:  # whatever one point meets, the others are kept
            return f"{type(error).__name__}: {error}"
        return pack(point_of(self.name, self.values, exclusion))
