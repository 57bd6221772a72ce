"""The cuts that remain in a matrix element, and so limit what a selection may ask of its shards."""

from __future__ import annotations

import math
import re

from .definitions import Process, Slice

#: MadGraph's lower and upper cut on one variable, and the selection's cut that each one limits.
_WINDOWS = {
    ("mmll", "mmllmax"): (None, "m_ll"),
    ("drll", "drllmax"): (None, "dr_ll"),
    ("drjj", "drjjmax"): (None, "dr_bb"),
    ("mmjj", "mmjjmax"): ("m_bb_low", "m_bb_high"),
    ("misset", "missetmax"): ("met", None),
    ("mmaa", "mmaamax"): ("m_yy_low", "m_yy_high"),
    ("draj", "drajmax"): (None, None),
    ("ptl1min", "ptl1max"): ("leading_lepton_pt", None),
    ("ptl2min", "ptl2max"): ("second_lepton_pt", None),
}
_THRESHOLDS = ("ptj", "etaj", "ptl", "etal", "pta", "etaa")
#: The detectors reconstruct nothing below these: see cards/common.tcl, and the jets' radius.
_UNSEEN_BELOW = {"mmll": 5.0, "drjj": 0.4, "draj": 0.4}
#: The detectors measure the mass of two photons to about 3%, so a window is whole only further in.
_MARGINS = {"m_yy_low": 1.1, "m_yy_high": 1 / 1.1}
_IS_A_CUT = re.compile(r"pt|eta|dr|mm|i?ht|x[pe]t|xqcut|misset|deltaeta|dsqrt|e[jbal](max)?$")


def _window(process: Process, low: str, high: str) -> tuple[float, float]:
    """What the slices cover together without a gap: one may go on where another stops."""
    ranges = sorted(
        (own.get(low, 0), own[high] if own.get(high, 0) > 0 else math.inf)
        for own in map(process.run_settings, process.slices)
    )
    start, end = ranges[0]
    for lower, upper in ranges:
        end = max(end, upper) if lower <= end else end
    return start, end


def _final_labels(process: Process, piece: Slice, *, with_decays: bool) -> set[str]:
    """Return MadGraph's labels of the particles that the matrix element makes."""
    return {
        label
        for line in process.matrix_element(piece)
        for step in line.split(",")[: None if with_decays else 1]
        for label in re.split(r"[/$\[)]", step)[0].rpartition(">")[2].split()
    }


def has_light_parton(process: Process, piece: Slice) -> bool:
    """Say whether the matrix element makes a gluon or a quark lighter than b, outside a decay."""
    made = _final_labels(process, piece, with_decays=False)
    return any(re.fullmatch(r"[gudscjp]~?|lj|lq|cq", label) for label in made)


def remaining_cuts(process: Process, piece: Slice) -> dict[str, float]:
    """By the names of the `[selection]` config."""
    settings = {"ptj": 20.0, "ptl": 10.0, "etal": 2.5, "pta": 10.0, "etaa": 2.5}
    settings |= process.run_settings(piece)
    # MadGraph spares what comes from a decay, unless it is told otherwise.
    made = _final_labels(process, piece, with_decays=bool(settings.get("cut_decays")))
    cuts: dict[str, float] = {}
    for keys, names in _WINDOWS.items():
        edges = zip(names, _window(process, *keys), strict=True)
        cuts |= {name: edge * _MARGINS.get(name, 1) for name, edge in edges if name}
    if any(re.fullmatch(r"[gudscbjp]~?|lj|[lcb]q", label) for label in made):
        cuts |= {"b_jet_pt": settings["ptj"], "jet_eta": settings.get("etaj", 0)}
    else:
        cuts = {name: cut for name, cut in cuts.items() if "_bb" not in name}
    if any(re.fullmatch(r"(l|e|mu|ta|emu)[+-]", label) for label in made):
        cuts |= {"lepton_pt": settings["ptl"], "lepton_eta": settings["etal"]}
    else:
        cuts = {name: cut for name, cut in cuts.items() if "_ll" not in name}
    if "a" in made:
        cuts |= {"photon_pt": settings["pta"], "photon_eta": settings["etaa"]}
    return {name: cut for name, cut in cuts.items() if 0 < cut < math.inf}


def unchecked_cuts(process: Process) -> list[str]:
    """Return the keys of its `run_card` that remove events, and that no selection mirrors."""
    known = {*_THRESHOLDS, *(key for keys in _WINDOWS for key in keys)}
    found = {
        key
        for piece in process.slices
        for key, value in process.run_settings(piece).items()
        if value > 0 and key not in known and _IS_A_CUT.match(key)
    }
    for keys, names in _WINDOWS.items():
        for key, name, edge in zip(keys, names, _window(process, *keys), strict=True):
            if not name and _UNSEEN_BELOW.get(key, 0) < edge < math.inf:
                found.add(key)
    return sorted(found)
