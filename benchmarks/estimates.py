"""Does a background from data close, and does the limit then cover a signal?

    python -m benchmarks.estimates [--experiments N]

The events are random numbers, and no simulation: one lepton, which is isolated or not, and MET.
Only the pseudo-data hold fake leptons. Every systematic uncertainty is off, so that none can hide
a bias or a statistical error that is too small.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
import uproot

from benchmarks.markdown import table
from hh_analysis import (
    Analysis,
    Classifier,
    Cut,
    Estimate,
    Executor,
    Feature,
    Objects,
    Pick,
    Region,
    branch,
    load_config,
)
from hh_analysis.stats.engine.loading import Measurement
from hh_analysis.stats.engine.ranking import best_fit, signed_profile
from hh_analysis.stats.limits import exclusion_of
from hh_analysis.stats.model.binning import choose_binning
from hh_analysis.stats.model.performance import count_data
from hh_analysis.stats.model.samples import samples_for
from hh_analysis.stats.model.templates import binned_and_single
from hh_analysis.stats.model.workspace import build_likelihood

METHODS = ("fake factor", "ABCD")
#: Expected events before any cut. The luminosity is 1 fb⁻¹, so these are the cross sections too.
EXPECTED = {"signal": 60, "prompt": 2000, "fakes": 12_000}
_MEAN_PT = {"signal": 60, "prompt": 40, "fakes": 25}
_MEAN_MET = {"signal": 220, "prompt": 60, "fakes": 45}
_LEAST_MET, _PROMPT_ISOLATED, _SIMULATED = 40, 0.93, 40_000
_JET = ("PT", "Eta", "Phi", "Mass", "BTag", "Flavor")

Columns = dict[str, np.ndarray]


class ByHardness(Classifier):
    """A fixed score, so that nothing is trained."""

    features = ("hardness",)

    def fit(self, events: Any) -> dict[str, np.ndarray]:
        return {"scale": np.array(200.0)}

    def score(self, fitted: Any, events: Any) -> np.ndarray:
        return np.asarray(1 - np.exp(-events.features[:, 0] / fitted["scale"]))


def fake_factor(pt: Any, method: str) -> Any:
    """Isolated fakes for each other one. The ABCD method needs the same for all."""
    return 0.1 + pt / 150 if method == "fake factor" else 0.4


def definition(method: str, *, with_estimate: bool) -> list[Any]:
    isolated = Cut("isolated", lambda events: branch(events.l, "IsolationVar") < 0.1)
    items = [
        ByHardness(),
        Objects("leptons", pt=20),
        Pick("lepton", ["l"], of="leptons"),
        isolated,
        Cut("met", lambda events: events.met.pt, above=_LEAST_MET),
        Feature("hardness", lambda events: events.l.pt + events.met.pt),
    ]
    if not with_estimate:
        return items
    factor: Any = lambda events: fake_factor(events.l.pt, method)  # noqa: E731
    if method == "ABCD":
        factor = ["B", "D"]
        items += [Region("D", inverts=["isolated", "met"]), Region("B", inverts=["met"])]
    estimate = Estimate("fakes", region="C", factor=factor, uncertainty=0)
    return [*items, Region("C", inverts=["isolated"]), estimate]


def drawn(process: str, count: int, method: str, rng: np.random.Generator) -> Columns:
    pt = 25 + rng.exponential(_MEAN_PT[process], count)
    odds = fake_factor(pt, method)
    is_isolated = rng.random(count) < (
        odds / (1 + odds) if process == "fakes" else _PROMPT_ISOLATED
    )
    met = rng.gamma(2, _MEAN_MET[process] / 2, count)
    return {"PT": pt, "IsolationVar": np.where(is_isolated, 0.0, 0.5), "MET": met}


def write(path: Path, parts: list[Columns]) -> dict[str, Any]:
    """Write a Delphes file, and return the fileset's entry for it."""
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    zero = np.zeros(len(met := joined.pop("MET")))
    lepton = {**joined, "Eta": zero, "Phi": zero, "Charge": np.ones(len(met), np.int32)}
    single = {"Electron": lepton, "MissingET": {"MET": met, "Phi": zero}}
    columns = {
        name: ak.unflatten(ak.zip(leaves), 1 + zero.astype(int)) for name, leaves in single.items()
    }
    none = columns["Electron"][:, :0]
    jets = ak.zip({n: none.Charge if n in ("BTag", "Flavor") else none.PT for n in _JET})
    columns |= {"Muon": none, "Jet": jets}
    naming = {"counter_name": "{}_size".format, "field_name": "{}.{}".format}
    with uproot.recreate(path) as file:
        types = {name: column.type.content for name, column in columns.items()}
        file.mktree("Delphes", types, **naming).extend(columns)
    return {"files": [str(path)]}


class Experiment(NamedTuple):
    #: In each bin of the fit: the estimated fakes, their error, and the planted ones.
    estimate: np.ndarray
    error: np.ndarray
    planted: np.ndarray
    #: The signal strength, whose true value is 1: the best fit, its error and the upper limit.
    mu: float
    mu_error: float
    limit: float


def experiments(
    folder: Path, method: str, count: int, *, with_estimate: bool = True, luminosity: float = 1
) -> Iterator[Experiment]:
    """Analyse that many sets of pseudo-data, each with the signal in it."""
    rng, edges = np.random.default_rng(26), [0, 0.4, 0.55, 0.7, 0.85, 1]
    fileset = {
        name: write(folder / f"{name}.root", [drawn(name, _SIMULATED, method, rng)])
        | {"metadata": {"xsec_fb": EXPECTED[name], "signal": name == "signal"}}
        for name in ("signal", "prompt")
    }
    config = load_config(
        preset="blank",
        luminosity_fb=luminosity,
        unblind=True,
        beta=0,
        binning={"edges": edges},
        uncertainties={"default_cross_section": 0, "luminosity": 0},
    )
    items = definition(method, with_estimate=with_estimate)
    for _ in range(count):
        parts = {n: drawn(n, rng.poisson(luminosity * x), method, rng) for n, x in EXPECTED.items()}
        data = write(folder / "data.root", list(parts.values())) | {"metadata": {"data": True}}
        (folder / "fileset.json").write_text(json.dumps(fileset | {"data": data}))
        where: Any = {"fileset": folder / "fileset.json", "output": folder / "results"}
        scores = Analysis(config, definition=items, executor=Executor("iterative"), **where).score()

        # The limit stage, without its bootstrap.
        samples = samples_for(scores, config.stats)
        binning = choose_binning(samples, config.stats).binning
        templates, _ = binned_and_single(samples, binning)
        likelihood = build_likelihood(templates, config.stats)
        assert samples.data is not None
        counts = likelihood.data(count_data(samples.data, binning))
        limit = exclusion_of(Measurement("data", likelihood, counts), cl=0.95).limit.observed
        assert limit is not None
        fit = best_fit(signed_profile(likelihood, counts))

        fakes, own = parts["fakes"], templates.backgrounds.get("fakes", templates.signal)
        is_selected = (fakes["IsolationVar"] == 0) & (fakes["MET"] > _LEAST_MET)
        planted = np.histogram(1 - np.exp(-(fakes["PT"] + fakes["MET"])[is_selected] / 200), edges)
        # The estimate also holds the signal of its region, which the fit takes off the signal.
        shares = (d.variations["nominal"] for d in scores.signals if d.estimate)
        of_signal = sum(np.histogram(e.score, edges, weights=e.weight)[0] for e in shares)
        estimate = luminosity * (own.xsec_fb + of_signal)
        yields = estimate, luminosity * np.sqrt(own.variance), planted[0]
        yield Experiment(*yields, fit.mu, (fit.error_up + (fit.error_down or 0)) / 2, limit)


def _row(method: str, count: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        found = list(experiments(Path(folder), method, count))
        (without,) = experiments(Path(folder), method, 1, with_estimate=False)
    estimate, _, planted, mu, mu_error, limit = map(np.array, zip(*found, strict=True))

    def closure(bins: slice) -> str:
        ours, true = estimate[:, bins].sum(axis=1), planted[:, bins].sum(axis=1)
        error = (ours - true).std(ddof=1) / np.sqrt(count)
        return f"{ours.mean() / true.mean():.3f} ± {error / true.mean():.3f}"

    return [
        method,
        closure(slice(None)),
        closure(slice(-2, None)),
        f"{mu.mean():.2f} ± {mu.std(ddof=1) / np.sqrt(count):.2f}",
        f"{((mu - 1) / mu_error).std(ddof=1):.2f}",
        f"{np.sum(limit >= 1)} of {count}",
        f"{without.mu:.1f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=100)
    number = parser.parse_args().experiments
    columns = ["Method", "Estimate / planted", "Above 0.7", "Mean μ", "Spread / error", "Covered"]
    print(table([*columns, "μ without it"], [_row(method, number) for method in METHODS]))
