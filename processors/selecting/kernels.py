"""Compiled loops over flat columns with offsets."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import compiled

Column = NDArray[Any]
Indices = NDArray[np.int64]


@compiled()
def delta_r(eta_a: float, phi_a: float, eta_b: float, phi_b: float) -> float:
    delta_phi = np.float64(phi_a) - phi_b
    delta_phi -= 2 * math.pi * np.rint(delta_phi * (0.5 / math.pi))
    return math.sqrt((np.float64(eta_a) - eta_b) ** 2 + delta_phi**2)


@compiled()
def delta_r_matrices(offsets: Indices, eta: Column, phi: Column) -> NDArray[np.float32]:
    """Return each event's n × n matrix, flattened, one after another."""
    edges = 0
    for event in range(len(offsets) - 1):  # numba needs seconds to compile np.diff
        edges += (offsets[event + 1] - offsets[event]) ** 2
    matrices, corner = np.zeros(edges, dtype=np.float32), 0
    for event in range(len(offsets) - 1):
        first, size = offsets[event], offsets[event + 1] - offsets[event]
        for i in range(size):
            for j in range(i):
                distance = delta_r(eta[first + i], phi[first + i], eta[first + j], phi[first + j])
                matrices[corner + i * size + j] = matrices[corner + j * size + i] = distance
        corner += size * size
    return matrices


@compiled()
def first_passing(
    offsets: Indices, passing: NDArray[np.bool_], most: int, among: int
) -> tuple[Indices, Indices]:
    """Return how many of each event's first `among` objects pass, and the places of `most`."""
    counts = np.zeros(len(offsets) - 1, dtype=np.int64)
    places = np.zeros((len(counts), most), dtype=np.int64)
    for event in range(len(counts)):
        for place in range(min(offsets[event + 1] - offsets[event], among)):
            if passing[offsets[event] + place]:
                if counts[event] < most:
                    places[event, counts[event]] = place
                counts[event] += 1
    return counts, places


@compiled()
def count_flags(offsets: Indices, flags: NDArray[np.bool_]) -> Indices:
    counts = np.zeros(len(offsets) - 1, dtype=np.int64)
    for event in range(len(counts)):
        for row in range(offsets[event], offsets[event + 1]):
            counts[event] += flags[row]
    return counts


@compiled()
def accepted_rows(
    offsets: Indices, events: Indices, pt: Column, eta: Column, min_pt: float, max_eta: float
) -> tuple[Indices, Indices]:
    """New offsets and rows, for these events' objects in the acceptance, in falling pT."""
    rows, ends = np.empty(len(pt), dtype=np.int64), np.zeros(len(events) + 1, dtype=np.int64)
    end = 0
    for place, event in enumerate(events):
        start = end
        for row in range(offsets[event], offsets[event + 1]):
            if pt[row] > min_pt and abs(eta[row]) < max_eta:
                # Sorted by insertion, since the lists are short and mostly in order.
                at, end = end, end + 1
                while at > start and pt[rows[at - 1]] < pt[row]:
                    rows[at], at = rows[at - 1], at - 1
                rows[at] = row
        ends[place + 1] = end
    return ends, rows[:end]


@compiled()
def transverse_change(
    offsets: Indices, chosen: Column, pt: Column, phi: Column, new_pt: Column, new_phi: Column
) -> NDArray[np.float64]:
    """(2, events): x and y of the change in the sum of the chosen objects' momenta."""
    change = np.zeros((2, len(offsets) - 1))
    for event in range(len(offsets) - 1):
        for row in range(offsets[event], offsets[event + 1]):
            if chosen[row]:
                x, y = math.cos(phi[row]), math.sin(phi[row])
                change[0, event] -= pt[row] * x
                change[1, event] -= pt[row] * y
                if new_phi[row] != phi[row]:
                    x, y = math.cos(new_phi[row]), math.sin(new_phi[row])
                change[0, event] += new_pt[row] * x
                change[1, event] += new_pt[row] * y
    return change


@compiled()
def is_near(
    offsets: Indices,
    eta: Column,
    phi: Column,
    other_offsets: Indices,
    other_eta: Column,
    other_phi: Column,
    radius: float,
) -> NDArray[np.bool_]:
    """Whether each object lies within `radius` of one of its event's other objects."""
    near = np.zeros(len(eta), dtype=np.bool_)
    for event in range(len(offsets) - 1):
        for other in range(other_offsets[event], other_offsets[event + 1]):
            for row in range(offsets[event], offsets[event + 1]):
                if delta_r(eta[row], phi[row], other_eta[other], other_phi[other]) < radius:
                    near[row] = True
    return near


@compiled()
def nearest_rows(
    offsets: Indices, eta: Column, phi: Column, new_eta: Column, new_phi: Column
) -> tuple[Indices, Column, Column]:
    """Return each new object's nearest old one, the ΔR to it, and the ΔR to that of its own row."""
    nearest, to_nearest, to_own = np.arange(len(eta)), np.zeros(len(eta)), np.zeros(len(eta))
    for event in range(len(offsets) - 1):
        for row in range(offsets[event], offsets[event + 1]):
            to_own[row] = to_nearest[row] = delta_r(eta[row], phi[row], new_eta[row], new_phi[row])
            if to_own[row] > 1e-9:
                for old in range(offsets[event], offsets[event + 1]):
                    distance = delta_r(eta[old], phi[old], new_eta[row], new_phi[row])
                    if distance < to_nearest[row]:
                        nearest[row], to_nearest[row] = old, distance
    return nearest, to_nearest, to_own


@compiled(boundscheck=True)
def grouped_sums(
    order: Indices, groups: Indices, bins: Indices, weight: Column, size: int
) -> NDArray[np.float64]:
    """Return each bin's sum of weights, and its sum over the groups of their squared sums.

    `order` lists the entries group by group.
    """
    sums, of_group = np.zeros((2, size)), np.zeros(size)
    start = 0
    for place, entry in enumerate(order):
        of_group[bins[entry]] += weight[entry]
        if place + 1 == len(order) or groups[order[place + 1]] != groups[entry]:
            for member in range(start, place + 1):
                own = bins[order[member]]
                sums[0, own] += of_group[own]
                sums[1, own] += of_group[own] * of_group[own]
                of_group[own] = 0.0
            start = place + 1
    return sums
