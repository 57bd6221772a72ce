"""The limit of one point of a scan, as a job. Unpickling it needs no library of the fit."""

from __future__ import annotations

import gzip
import json
from dataclasses import asdict, dataclass
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ...common.errors import AnalysisError
from ...stats.settings import FitOptions

if TYPE_CHECKING:
    from ...stats.engine.loading import Background
    from ...stats.scans.result import Point


def pack(document: Any) -> bytes:
    """Small enough to travel with each job, and with a checksum."""
    return gzip.compress(json.dumps(document, default=asdict).encode(), compresslevel=3, mtime=0)


def unpack(packed: bytes) -> Any:
    return json.loads(gzip.decompress(packed))


@lru_cache(maxsize=1)
def _backgrounds(packed: bytes, measurement: str | None, poi: str | None) -> list[Background]:
    """Each worker reads them once for all its points."""
    from ...stats.engine.loading import Background

    return [Background(spec, measurement, poi) for spec in unpack(packed)]


@dataclass(frozen=True)
class PointJob:
    name: str
    values: tuple[Any, ...]
    #: Both are packed lists, with one JSON patch for each workspace.
    workspaces: bytes
    patches: bytes
    options: FitOptions

    def __str__(self) -> str:
        return f"the point {self.name}"

    def can_run_here(self) -> bool:
        needed = "through_pyhf" if self.options.engine == "pyhf" else "scans.points"
        try:
            import_module(f"...stats.{needed}", __package__)
        except ImportError:
            return False
        return True

    def _point(self) -> Point:
        from ...stats.engine.fixing import with_fixed
        from ...stats.engine.loading import load, patched_and_combined
        from ...stats.limits import exclusion_with
        from ...stats.scans.points import point_of

        options, patches = self.options, unpack(self.patches)
        backgrounds = _backgrounds(self.workspaces, options.measurement, options.poi)
        spec = patched_and_combined([b.spec for b in backgrounds], patches, options.measurement)
        if len(backgrounds) == 1:
            loaded = backgrounds[0].patched(patches[0])  # reads only the samples that are new
        else:
            loaded = load(spec, options.measurement, options.poi)
        exclusion = exclusion_with(spec, with_fixed(loaded, options.fix), options)
        return point_of(self.name, self.values, exclusion)

    def run(self) -> bytes | str:
        try:
            return pack(self._point())
        except AnalysisError as error:
            return str(error)
        except Exception as error:  # whatever one point meets, the others are kept
            return f"{type(error).__name__}: {error}"
