"""Triangles between the points of a scan, whose edges run along the lines of equal height.

Neighbours by distance can lie far apart in what decides a limit, such as a difference of masses,
and a contour between them zigzags. So we look for the triangles that give the surface with the
fewest creases.
"""

from __future__ import annotations

import math
from collections import ChainMap, deque
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from scipy.spatial import ConvexHull, Delaunay

from ..arrays import Floats, Indices

#: As a fraction of the plane. The corners of such a triangle lie on one line.
_NO_AREA = 1e-12
#: A change must gain more than rounding, or than a fit's last digits.
_GAIN = 1e-4
#: The plane is stretched by these factors across this many of the longest sides of the scan.
_STRETCHES = (4, 32, 256)
_SIDES = 6

_Side = tuple[int, int]
#: For each side of each triangle, taken anticlockwise, the corner opposite it.
_Mesh = dict[_Side, int]


def _stretched(places: Floats) -> Iterator[Floats]:
    """The rows of a scan run along one of its sides. Stretching across it parts the rows."""
    corners = places[ConvexHull(places).vertices]
    sides = corners - np.roll(corners, 1, axis=0)
    for x, y in sorted(sides.tolist(), key=lambda side: -math.hypot(*side))[:_SIDES]:
        for factor in _STRETCHES:
            yield places @ np.array([[x, -factor * y], [y, factor * x]])


def _sides(a: int, b: int, c: int) -> _Mesh:
    return {(a, b): c, (b, c): a, (c, a): b}


class _Surface:
    """The heights over the plane, interpolated linearly in triangles."""

    def __init__(self, places: Floats, heights: Floats) -> None:
        self._points = np.column_stack([places, heights]).tolist()

    def _slope(self, *corners: int) -> tuple[float, float] | None:
        """Return the gradient in a triangle, or None if it is folded over or has no area."""
        (x0, y0, z0), (x1, y1, z1), (x2, y2, z2) = (self._points[each] for each in corners)
        x, y, z, u, v, w = x1 - x0, y1 - y0, z1 - z0, x2 - x0, y2 - y0, z2 - z0
        area = x * v - y * u
        return ((z * v - w * y) / area, (w * x - z * u) / area) if area > _NO_AREA else None

    def mesh(self, plane: Floats) -> _Mesh:
        """Return the triangles between the points that are nearest to each other in this plane."""
        # Rounding can leave triangles between points that lie on one side of the scan.
        triangles = (each for each in Delaunay(plane).simplices.tolist() if self._slope(*each))
        return {side: far for each in triangles for side, far in _sides(*each).items()}

    def creases(self, mesh: Mapping[_Side, int], sides: Iterable[_Side]) -> float:
        """Return the sum of each side's length times the change of the gradient across it."""
        total = 0.0
        for a, b in sides:
            if (a, b) in mesh and (b, a) in mesh:
                left, right = self._slope(a, b, mesh[a, b]), self._slope(b, a, mesh[b, a])
                if left is None or right is None:
                    return math.inf
                total += math.dist(self._points[a][:2], self._points[b][:2]) * math.dist(
                    left, right
                )
        return total

    def smooth(self, mesh: _Mesh) -> None:
        """Flip the diagonal of each pair of triangles for as long as that lessens the creases."""
        waiting = deque(mesh)
        while waiting:
            a, b = waiting.popleft()
            if (a, b) not in mesh or (b, a) not in mesh:
                continue
            c, d = mesh[a, b], mesh[b, a]
            around, flipped = [(a, d), (d, b), (b, c), (c, a)], _sides(a, d, c) | _sides(b, c, d)
            after = self.creases(ChainMap(flipped, mesh), [(c, d), *around])
            if after < self.creases(mesh, [(a, b), *around]) - _GAIN:
                del mesh[a, b], mesh[b, a]
                mesh |= flipped
                waiting += around


def triangulate(places: Floats, heights: Floats) -> Indices:
    """Anticlockwise triangles between places in the unit square, which must not lie on one line."""
    surface = _Surface(places, heights)
    meshes = map(surface.mesh, [places, *_stretched(places)])
    best = min(meshes, key=lambda mesh: surface.creases(mesh, mesh) // _GAIN)
    surface.smooth(best)
    return np.array([(a, b, c) for (a, b), c in best.items() if a < min(b, c)])
