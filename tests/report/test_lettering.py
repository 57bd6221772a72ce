"""Figures that share their texts are the figures that matplotlib draws alone."""

from contextlib import nullcontext

from hh_analysis.report.figures import canvas
from hh_analysis.report.settings import FigureSettings


def files_of_two_styles(folder):
    for style in "ROOT", "LHCb":
        with canvas.hep_style(FigureSettings(style=style)):
            figure, axes = canvas.new_axes(r"$p_T$ [GeV]", "Events")
            axes.set(xticks=[], yticks=[])
            for size in 9, 20:
                axes.text(0.5, size / 30, r"$p_T$ [GeV]", size=size, ha="center")
                axes.text(0.9, size / 30, "Events", size=size, ha="right")
            canvas.save(figure, folder, style)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_shared_texts_change_no_byte_of_a_figure(tmp_path, monkeypatch):
    shared = files_of_two_styles(tmp_path / "shared")
    monkeypatch.setattr(canvas, "shared_lettering", nullcontext)
    assert shared == files_of_two_styles(tmp_path / "alone")
