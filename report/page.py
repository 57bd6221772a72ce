"""The report: one self-contained page, with its figures and tables as files beside it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from matplotlib.figure import Figure

from ..common.errors import AnalysisError
from .assembly import fill_template, pictures_in, write_tables
from .figures import canvas
from .figures import scores as score_figures
from .figures import training as training_figures
from .figures import yields as yield_figures
from .figures.diagnostics import diagnostic_figures
from .figures.distributions import distribution
from .figures.event_graph import event_graph, event_tables
from .figures.inputs import MOST_SHOWN, classifier_inputs
from .final_states import additions_for
from .saved import Results, read_results
from .tables.cutflow import cutflow
from .tables.diagnostics import diagnostic_tables, likelihood_intervals
from .tables.inputs import classifier_inputs as inputs_table
from .tables.points import points_summary
from .tables.record import record_tables
from .tables.results import result_tables
from .tables.table import Table


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """All but those of the scans, which the scan stage has drawn."""
    inference, published = results.inference, additions_for(results.final_state).published
    if results.selection.example_event is not None:
        yield "event_graph", event_graph(results.selection.example_event)
    if results.classifier and results.classifier.inputs:
        yield "classifier_inputs", classifier_inputs(results.classifier.inputs)
    if results.training.curves:
        yield "training_loss", training_figures.loss_curves(results.training)
    yield "overtraining", training_figures.trained_against_held_out(results.training)
    yield "score_fractions", score_figures.score_fractions(inference)
    yield "roc", score_figures.roc_curve(inference, published)
    yield "significance_vs_score", score_figures.significance_against_score(inference, published)
    yield "score_distribution", yield_figures.score_distribution(inference)
    for category in inference.categories:
        yield f"yields_{category.name}", yield_figures.fitted_yields(category, inference)
    if results.diagnostics:
        source = canvas.origin(inference, with_data=results.unblinded)
        conditions = canvas.luminosity_label(inference.luminosity_fb, inference.beta)
        yield from diagnostic_figures(results.diagnostics, "SM", source, conditions)
    for name, stored in results.distributions.items():
        yield name, distribution(stored, results)


def tables(results: Results) -> dict[str, Table]:
    additions = additions_for(results.final_state)
    made = [
        *result_tables(results, additions.published),
        cutflow(results),
        *additions.tables(results),
        *record_tables(results),
    ]
    if results.selection.example_event is not None:
        made += event_tables(results.selection.example_event)
    if results.classifier:
        made.append(inputs_table(results.classifier.inputs))
    if results.hypotheses and len(results.hypotheses.points) > 1:
        made.append(points_summary(results.hypotheses))
    if results.diagnostics:
        made += diagnostic_tables(results.diagnostics)
    if (kappa := results.scans.kappa) and kappa.likelihood:
        fitted_to = results.inference.observations
        made.append(
            likelihood_intervals("kappa_likelihood_intervals", "κλ", kappa.likelihood, fitted_to)
        )
    return {table.name: table for table in made}


def render(results: Results, pictures: Mapping[str, bytes]) -> str:
    """`pictures` holds each figure's PNG, by name."""
    included, additions = results.processes("background"), additions_for(results.final_state)
    return fill_template(
        additions.template,
        pictures,
        results=results,
        tables=tables(results),
        included=included,
        empty=[process for process in included if not results.cutflow[process][-1].events],
        most_inputs=MOST_SHOWN,
        **additions.values,
    )


def write_report(results_folder: Path, target_folder: Path) -> None:
    """Write report.html, figures/ and tables/. The two folders may be the same."""
    results = read_results(results_folder)
    figures_folder = target_folder / "figures"
    figures_folder.mkdir(parents=True, exist_ok=True)
    for path in (results_folder / "figures").iterdir():
        (figures_folder / path.name).write_bytes(path.read_bytes())
    # Where there has been a report, its earlier figures are found too.
    reported = results_folder == target_folder or (results_folder / "report.html").exists()
    earlier = () if reported else figures_folder.iterdir()
    drawn = {path.stem.lower() for path in earlier}
    with canvas.hep_style():
        for name, figure in figures(results):
            if name in results.distributions and name.lower() in drawn:
                raise AnalysisError(
                    f"Histogram {name!r} has the name of another figure; rename it."
                )
            drawn.add(name.lower())
            canvas.save(figure, figures_folder, name)
    write_tables(tables(results).values(), target_folder / "tables")
    pictures = pictures_in(figures_folder)
    (target_folder / "report.html").write_bytes(render(results, pictures).encode())
