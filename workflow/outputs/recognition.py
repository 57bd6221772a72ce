"""Knows our outputs by their content, in a folder without a manifest, such as one of 0.3.0."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_MAX_BYTES = 2**26
#: The keys that each file starts with.
_JSON_KEYS = {
    "selection.json": "format kinds skipped example_event",
    "training.json": "curves signal_events background_events score_edges",
    "classifier.json": "name frozen inputs",
    "limit.json": "cl expected observed",
    "toys.json": "cl toys seed expected expected_error",
    "results.json": "preset auc significance limit working_point",
    "inference.json": "luminosity_fb beta signal_process observations workspace",
    "scans.json": "cls luminosity discovery kappa why_no_kappa ranking",
    "points.json": "labels points cl injected format",
    "contours.json": "labels observed expected cl format",
    "regions.json": "parameters fitted_to best regions notes format",
    "diagnostics.json": "fitted_to best_fit curves parameters correlations",
}
#: `scan --workspace` has only these scans.
_WORKSPACE_SCANS = ["cls", "ranking", "format"]
_YIELDS = "yields_(all|different_flavour|same_flavour)"
_SCAN_FIGURES = (
    "figures/(cls|limit_vs_luminosity|limit_vs_kappa|discovery|ranking|likelihood_(mu|kappa)"
    r"|kappa_plane|pulls|correlations|postfit_\d+)\.(pdf|png)"
)
#: By the file that they are written with.
_POINT_FILES = {
    "points.json": ("points.csv", "figures/points.pdf", "figures/points.png"),
    "contours.json": ("contours.csv",),
    "regions.json": ("regions.csv", "figures/regions.pdf", "figures/regions.png"),
}
_REPORT_FILES = (
    "figures/(event_graph|n_minus_1_(b_jet_pt|second_lepton_pt|met|dr_ll|dr_bb|m_ll|m_bb)"
    "|classifier_inputs|training_loss|overtraining|score_fractions|roc|significance_vs_score|score_distribution"
    rf"|{_YIELDS})\.(pdf|png)"
    "|tables/(headline|paper_limits|limit|luminosity_needed|ranking|kappa_intervals|toys|cutflow"
    "|classifier_inputs"
    "|(mu|kappa_likelihood)_intervals|uncertainty_groups|parameters|correlations|postfit_yields"
    rf"|points|table_1|config|versions|inputs|event_nodes|event_edges|{_YIELDS})\.(csv|tex)"
)
#: What every such file of ours shows: a PDF has no date, and a PNG has 130 dots per inch.
_MARKS = {
    ".html": rb"<!DOCTYPE html>\n.*<title>(Higgs pairs in bbWW\*|Fit of a [a-z ]+)"
    rb"</title>.*<h1>(Higgs pairs in|Fit of)",
    ".pdf": rb"%PDF(?!.*/CreationDate).*/Producer \(Matplotlib",
    ".png": rb"\x89PNG.{,60}Matplotlib.{,80}pHYs\x00\x00\x13\xfe",
    ".tex": rb"% [^\n]*\n\\begin\{tabular\}.*\\end\{tabular\}\n\Z",
    ".csv": rb"[^\n]*\r\n(.*\r\n)?\Z",
    ".safetensors": rb'.{8}\{"__metadata__":\{"hh-analysis":',
}


def _content(path: Path) -> bytes:
    is_plain_file = path.is_file() and not path.is_symlink()
    return path.read_bytes() if is_plain_file and path.stat().st_size < _MAX_BYTES else b""


def _document(path: Path) -> dict[str, Any]:
    """Empty unless it is JSON in exactly our layout."""
    try:
        text = _content(path).decode()
        document = json.loads(text)
        is_ours = isinstance(document, dict) and json.dumps(document, indent=1) + "\n" == text
    except (ValueError, RecursionError):
        return {}
    return document if is_ours else {}


def _is_cutflow(document: dict[str, Any]) -> bool:
    keys = {"cut", "events", "xsec_fb", "xsec_error_fb", "effective_events", "filtered"}
    return bool(document) and all(
        isinstance(rows, list) and rows and isinstance(rows[0], dict) and keys <= rows[0].keys()
        for rows in document.values()
    )


def _holds_cutflows(path: Path) -> bool:
    # ROOT does not compress the names of objects.
    content = _content(path)
    return content.startswith(b"root") and b"cutflow_unweighted" in content


def recognised_outputs(folder: Path) -> Iterator[str]:
    """A file counts only beside those that were written with it: alone, it is a user's copy."""
    found = {}
    for name, keys in _JSON_KEYS.items():
        document = _document(folder / name)
        if list(document)[: len(keys.split())] == keys.split():
            found[name] = document
    if "diagnostics.json" in found and list(_document(folder / "scans.json")) == _WORKSPACE_SCANS:
        found["scans.json"] = {}
    yield from found

    def cached(name: str) -> list[bytes]:
        return [_content(copy) for copy in folder.glob(f"cache/*-*/outputs/{name}")]

    def is_marked(name: str) -> bool:
        content = _content(folder / name)
        if copies := cached(name):
            return bool(content) and content in copies  # or else it was edited
        return bool(re.match(_MARKS[Path(name).suffix], content, re.DOTALL))

    if "selection.json" in found and _is_cutflow(_document(folder / "cutflow.json")):
        yield "cutflow.json"
    if "selection.json" in found and _holds_cutflows(folder / "histograms.root"):
        yield "histograms.root"
    if "training.json" in found and is_marked("model.safetensors"):
        yield "model.safetensors"
    for document_name in found.keys() & _POINT_FILES.keys():
        yield from filter(is_marked, _POINT_FILES[document_name])
    workspace = folder / "workspace.json"
    if "inference.json" in found and (
        _document(workspace) == found["inference.json"]["workspace"]
        or (workspace.is_file() and _content(workspace) in cached(workspace.name))
    ):
        yield "workspace.json"
    if has_report := is_marked("report.html"):
        yield "report.html"
    for path in (*folder.glob("figures/*"), *folder.glob("tables/*")):
        name = path.relative_to(folder).as_posix()
        of_scan = (has_report or "scans.json" in found) and re.fullmatch(_SCAN_FIGURES, name)
        if (of_scan or (has_report and re.fullmatch(_REPORT_FILES, name))) and is_marked(name):
            yield name
