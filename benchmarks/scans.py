"""Compare what `scan --workspace` wrote with stock pyhf (for a patchset) or with cabinetry."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyhf

_POINTS = 10
_IMPACTS = 3


def _read(path: Path) -> Any:
    return json.loads(path.read_text())


def against_pyhf(spec: Any, patchset: pyhf.PatchSet, points: list[Any]) -> None:
    """Compare at even steps of the observed limit, among points whose CLs is not near zero."""
    usable = [point for point in points if point["cls"] and point["cls"]["observed"] > 1e-4]
    usable.sort(key=lambda point: point["limit"]["observed"])
    print("| Point | CLs | pyhf | Expected CLs | pyhf | Limit | pyhf's CLs there |")
    print("|---" * 7 + "|")
    for index in np.linspace(0, len(usable) - 1, _POINTS).round().astype(int):
        point = usable[index]
        workspace = pyhf.Workspace(patchset[point["name"]].apply(spec))
        model, limit = workspace.model(), point["limit"]["observed"]
        data, bounds = workspace.data(model), model.config.suggested_bounds()
        bounds[model.config.poi_index] = 0, max(10, 2 * limit)
        cls, band = pyhf.infer.hypotest(1, data, model, par_bounds=bounds, return_expected_set=True)
        at_limit = pyhf.infer.hypotest(limit, data, model, par_bounds=bounds)
        ours = point["cls"]
        row = ours["observed"], cls, ours["expected"][2], band[2], limit, at_limit
        print(f"| `{point['name']}` |", " | ".join(f"{float(x):.4g}" for x in row), "|", flush=True)


def _numerical_errors(model: pyhf.Model, data: Any, best: Any, steps: Any) -> Any:
    """Return errors from central differences of pyhf's likelihood, finer than Minuit's."""

    def curvature(a: Any, b: Any) -> float:
        ends = [model.logpdf(best + step, data)[0] for step in (a + b, a - b, b - a, -a - b)]
        return float(ends[1] + ends[2] - ends[0] - ends[3]) / 4

    free = np.flatnonzero(steps)
    axes, errors = np.diag(steps)[free], np.zeros(len(best))
    hessian = [[curvature(a, b) for a in axes] for b in axes]
    errors[free] = np.sqrt(np.linalg.inv(hessian).diagonal()) * steps[free]
    return errors


def against_cabinetry(spec: Any, ours: Any, ranking: Any) -> None:
    import cabinetry

    def show(what: str, differences: Any) -> None:
        print(f"| {what} | {np.max(np.abs(differences)):.1g} |", flush=True)

    model, data = cabinetry.model_utils.model_and_data(spec)
    poi, options = model.config.poi_name, {"strategy": 2, "tolerance": 1e-3}
    fit = cabinetry.fit.fit(model, data, minos=poi, goodness_of_fit=True, **options)
    order = [fit.labels.index(each["name"]) for each in ours["parameters"]]
    values, errors = np.array([(p["value"], p["error"]) for p in ours["parameters"]], float).T
    print("| Quantity | Largest difference |\n|---|---|")
    show("Fitted values, over their errors", (values - fit.bestfit[order]) / errors)
    show("Errors, relative", errors / fit.uncertainty[order] - 1)
    finer = _numerical_errors(model, data, fit.bestfit, fit.uncertainty / 500)
    show("Errors against finite differences, relative", errors / finer[order] - 1)
    own = ours["best_fit"]["error_down"], ours["best_fit"]["error_up"]
    show("Errors of μ from the curve, relative", own / np.abs(fit.minos_uncertainty[poi]) - 1)
    order = [fit.labels.index(name) for name in ours["correlations"]["names"]]
    show("Correlations", ours["correlations"]["matrix"] - fit.corr_mat[np.ix_(order, order)])
    show("Goodness of fit, p", ours["goodness_of_fit"]["p_value"] - fit.goodness_of_fit)

    yields = cabinetry.model_utils.prediction(model, fit_results=fit)
    channels = sorted(ours["channels"], key=lambda c: model.config.channels.index(c["name"]))
    for key, theirs in (
        ("total", [np.sum(samples, axis=0) for samples in yields.model_yields]),
        ("total_error", [samples[-1] for samples in yields.total_stdev_model_bins]),
    ):
        own = np.concatenate([channel[key] for channel in channels])
        show(f"Post-fit {key}, relative", own / np.concatenate(theirs) - 1)

    differences = []
    for nuisance in ranking["nuisances"][:_IMPACTS]:
        index = fit.labels.index(nuisance["name"])
        for side, sign in (("up", 1), ("down", -1)):
            start, fixed = fit.bestfit.tolist(), model.config.suggested_fixed()
            start[index], fixed[index] = start[index] + sign * fit.uncertainty[index], True
            moved = cabinetry.fit.fit(model, data, init_pars=start, fix_pars=fixed, tolerance=1e-3)
            impact = (moved.bestfit - fit.bestfit)[model.config.poi_index]
            differences.append(nuisance[f"impact_{side}"] / impact - 1)
    show(f"The {_IMPACTS} largest impacts, relative", differences)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, required=True)
    parser.add_argument("--patchset", type=Path)
    parser.add_argument("--output", type=Path, default=Path("results"), help="of the scan")
    arguments = parser.parse_args()
    spec, folder = _read(arguments.workspace), arguments.output
    if arguments.patchset:
        patchset = pyhf.PatchSet(_read(arguments.patchset))
        against_pyhf(spec, patchset, _read(folder / "points.json")["points"])
    else:
        ranking = _read(folder / "scans.json")["ranking"]
        against_cabinetry(spec, _read(folder / "diagnostics.json"), ranking)


if __name__ == "__main__":
    main()
