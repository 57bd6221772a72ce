"""The report: one self-contained page, with its figures and tables as files beside it."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from ..common.errors import AnalysisError
from . import paper, wording
from .figures import canvas
from .figures import scores as score_figures
from .figures import training as training_figures
from .figures import yields as yield_figures
from .figures.distributions import distribution
from .figures.event_graph import event_graph, event_tables
from .figures.inputs import MOST_SHOWN, classifier_inputs
from .saved import Results, read_results
from .tables.cutflow import cutflow
from .tables.inputs import classifier_inputs as inputs_table
from .tables.latex import to_latex
from .tables.paper import significance_as_in_paper, table_1
from .tables.points import points_summary
from .tables.record import record_tables
from .tables.results import result_tables
from .tables.table import Table, cell_text, to_csv


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """All but those of the scans, which the scan stage has drawn."""
    inference = results.inference
    if results.selection.example_event is not None:
        yield "event_graph", event_graph(results.selection.example_event)
    if results.classifier and results.classifier.inputs:
        yield "classifier_inputs", classifier_inputs(results.classifier.inputs)
    if results.training.curves:
        yield "training_loss", training_figures.loss_curves(results.training)
    yield "overtraining", training_figures.trained_against_held_out(results.training)
    yield "score_fractions", score_figures.score_fractions(inference)
    yield "roc", score_figures.roc_curve(inference)
    yield "significance_vs_score", score_figures.significance_against_score(inference)
    yield "score_distribution", yield_figures.score_distribution(inference)
    for category in inference.categories:
        yield f"yields_{category.name}", yield_figures.fitted_yields(category, inference)
    for name, stored in results.distributions.items():
        yield name, distribution(stored, results)


def tables(results: Results) -> dict[str, Table]:
    made = [
        *result_tables(results),
        cutflow(results),
        table_1(results),
        *record_tables(results.record),
    ]
    if results.selection.example_event is not None:
        made += event_tables(results.selection.example_event)
    if results.classifier:
        made.append(inputs_table(results.classifier.inputs))
    if results.hypotheses and len(results.hypotheses.points) > 1:
        made.append(points_summary(results.hypotheses))
    return {table.name: table for table in made}


def render(results: Results, pictures: Mapping[str, bytes]) -> str:
    """`pictures` holds each figure's PNG, by name."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = cell_text
    included = results.processes("background")
    return environment.get_template("page.html.j2").render(
        results=results,
        tables=tables(results),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        included=included,
        empty=[process for process in included if not results.cutflow[process][-1].events],
        missing=[process for process in paper.BACKGROUNDS_FB if process not in included],
        significance_as_in_paper=significance_as_in_paper(results),
        most_inputs=MOST_SHOWN,
        paper=paper,
        words=wording,
    )


def write_report(results_folder: Path, target_folder: Path) -> None:
    """Write report.html, figures/ and tables/. The two folders may be the same."""
    results = read_results(results_folder)
    figures_folder, tables_folder = target_folder / "figures", target_folder / "tables"
    for folder in (figures_folder, tables_folder):
        folder.mkdir(parents=True, exist_ok=True)
    for path in (results_folder / "figures").iterdir():
        (figures_folder / path.name).write_bytes(path.read_bytes())
    # In its own folder, the report finds its earlier figures too.
    earlier = () if results_folder == target_folder else figures_folder.iterdir()
    drawn = {path.stem.lower() for path in earlier}
    with canvas.hep_style():
        for name, figure in figures(results):
            if name in results.distributions and name.lower() in drawn:
                raise AnalysisError(
                    f"Histogram {name!r} has the name of another figure; rename it."
                )
            drawn.add(name.lower())
            canvas.save(figure, figures_folder, name)
    for name, table in tables(results).items():
        (tables_folder / f"{name}.csv").write_bytes(to_csv(table).encode())
        (tables_folder / f"{name}.tex").write_bytes(to_latex(table).encode())
    pictures = {path.stem: path.read_bytes() for path in figures_folder.glob("*.png")}
    (target_folder / "report.html").write_bytes(render(results, pictures).encode())
