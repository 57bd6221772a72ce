"""Exclusion contours: ln(limit on μ), interpolated linearly in triangles between the points.

The limit follows the cross section smoothly over many decades, where CLs sticks at 0 or 1.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy.spatial import QhullError

from ..arrays import Floats, Indices
from .result import Contour, Contours, Line, Outcome, ScanAxis
from .triangles import triangulate

#: The contour's crossing between two points, the excluded one first. A point itself is (i, i).
_Node = tuple[int, int]
_Edge = tuple[_Node, _Node]


def _outline(triangles: Indices, is_excluded: Sequence[bool]) -> set[_Edge]:
    """Return the edges around the excluded part of the triangles, which run anticlockwise."""
    edges: set[_Edge] = set()
    for a, b, c in triangles.tolist():
        nodes = []
        for start, end in ((a, b), (b, c), (c, a)):
            if is_excluded[start]:
                nodes.append((start, start))
            if is_excluded[start] != is_excluded[end]:
                nodes.append((start, end) if is_excluded[start] else (end, start))
        edges.update(pairwise(nodes + nodes[:1]))
    return {(start, end) for start, end in edges if (end, start) not in edges}


def _chains(edges: Collection[_Edge]) -> Iterator[list[_Node]]:
    following = defaultdict(list)
    for start, end in sorted(edges):
        following[start].append(end)
    ends = {end for _, end in edges}
    # An open line must be followed from its beginning.
    for first in sorted(following, key=lambda node: node in ends):
        chain = [first]
        while following[chain[-1]]:
            chain.append(following[chain[-1]].pop())
        if len(chain) > 1:
            yield chain


def _has_diagonal_rows(places: Floats) -> bool:
    """Say whether the points share few differences of values, which a logarithm would bend."""
    differences = np.unique(np.diff(places).round(9))
    return len(differences) < max(len(np.unique(values)) for values in places.T)


def contours_of(
    axes: Sequence[ScanAxis], limits: Mapping[tuple[float, ...], Outcome]
) -> Contours | None:
    """Return the outlines of the excluded regions, or None if the points lie on one line."""
    places = np.array(list(limits))
    logarithmic = [axis.logarithmic and not _has_diagonal_rows(places) for axis in axes]
    np.log(places, out=places, where=logarithmic)
    span = np.ptp(places, axis=0)
    if not span.all():
        return None
    observed = np.array([limit.observed for limit in limits.values()], float)
    expected = np.array([limit.expected for limit in limits.values()])
    try:
        # One set of triangles for all contours, so that those of the band never cross.
        triangles = triangulate((places - places.min(axis=0)) / span, np.log(expected[:, 2]))
    except QhullError:
        return None

    def contour(mu: Floats) -> Contour:
        height = np.log(mu)

        def line(nodes: list[_Node]) -> Line:
            inside, outside = np.array(nodes).T
            rise = np.where(inside == outside, 1, height[outside] - height[inside])
            at = (
                places[inside]
                - (places[outside] - places[inside]) * (height[inside] / rise)[:, None]
            )
            np.exp(at, out=at, where=logarithmic)
            return tuple(map(tuple, at.tolist()))

        outline = _outline(triangles, (height < 0).tolist())
        crossings = [edge for edge in outline if all(i != j for i, j in edge)]
        return Contour(tuple(map(line, _chains(crossings))), tuple(map(line, _chains(outline))))

    return Contours(
        None if np.isnan(observed).any() else contour(observed), tuple(map(contour, expected.T))
    )
