"""Draws the report of a finished analysis again from its results alone: `report --from`."""

from __future__ import annotations

import shutil
from pathlib import Path

from ...report.assembly import write_figures
from ...report.figures.scans import scan_figures
from ...report.final_states import published_for
from ...report.page import write_report
from ...report.saved import read_look, read_results
from ..errors import WorkflowError
from ..execution.cache import files_in
from ..inputs.labels import with_energy
from ..outputs.folder import OutputFolder
from ..outputs.points import hypotheses_figures
from ..outputs.writing import FORMAT_VERSION, read_json
from ..terminal import announce

_NEEDED = (
    *("results.json", "selection.json", "cutflow.json", "histograms.root"),
    *("training.json", "inference.json", "scans.json"),
)


def _require_results(stored: Path) -> None:
    if not stored.is_dir():
        raise WorkflowError(f"{stored}: no such folder")
    if missing := [name for name in _NEEDED if not (stored / name).is_file()]:
        raise WorkflowError(
            f"{stored} lacks {', '.join(missing)}. A report needs the output folder of an "
            "analysis that ran at least as far as scan."
        )
    try:
        is_newer = read_json(stored / "results.json")["format"] > FORMAT_VERSION
    except (ValueError, LookupError, TypeError) as error:
        raise WorkflowError(f"{stored / 'results.json'}: it is damaged, or not ours") from error
    if is_newer:
        raise WorkflowError(f"{stored} was written by a later release; use that one to draw it.")


def redraw(stored: Path, output: Path) -> Path:
    """Write the page, figures and tables of the results in `stored`, and return the page's path.

    Nothing is fitted again. `output` may be the same folder, whose results then stay as they are.
    """
    _require_results(stored)
    results, folder = read_results(stored), OutputFolder(output)
    with folder.locked(["report.html"]), folder.scratch("redrawn") as scratch:
        announce("report")
        # The page takes some figures from beside the results, where the stored ones may be lost.
        copy, drawn = scratch / "results", scratch / "drawn"
        copy.mkdir()
        for path in (*stored.glob("*.json"), stored / "histograms.root"):
            shutil.copyfile(path, copy / path.name)
        published = published_for(results.record, results.selection.detector)
        campaigns = results.record.get("campaigns", {})
        look = with_energy(read_look(stored), campaigns, results.selection.detector)
        drawings = list(scan_figures(results.scans, results.inference, published))
        if results.hypotheses:
            drawings += hypotheses_figures(results.hypotheses, results.inference)
        write_figures(drawings, copy / "figures", look)
        write_report(copy, drawn, look)
        folder.publish_scan(files_in(drawn), inputs=list(files_in(stored).values()))
    return output / "report.html"
