"""Writes docs/comparison.md: `make comparison`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import StrictUndefined, Template

from benchmarks.classifiers import constant_scores, network_scores, tree_scores
from benchmarks.development import development_loss, part
from benchmarks.gain import Trainings, gain
from benchmarks.high_scores import background_at, heaviest, highest_bin, without_heaviest
from benchmarks.markdown import table
from benchmarks.variants import DROPPED, STEPS
from hh_analysis.models.result import Scores
from hh_analysis.report.wording import with_error
from hh_analysis.stats.inference import infer
from hh_analysis.stats.result import Inference, Interval, Sensitivity
from hh_analysis.stats.sensitivity import sensitivity
from hh_analysis.workflow.config import PRESETS, Config

PAGE = Path("docs/comparison.md")
SEEDS = (0, 1, 2)
#: About the two highest bins of `paper`.
FIXED_SIGNAL = 5
PAPER, EXTENDED = PRESETS["paper"], PRESETS["extended"]
TREE_GRID = [
    {"max_depth": depth, "learning_rate": rate, "weight_power": power}
    for depth, rate, power in product((3, 6), (0.03, 0.08), (0.5, 1.0))
]


class Classifier:
    """One classifier's results without the development events, for each seed."""

    def __init__(self, config: Config, scores: Sequence[Scores]) -> None:
        quoted = [part(own, development=False) for own in scores]
        self.trainings, self.first = (config.stats, quoted), quoted[0]
        self.seeds = [sensitivity(own, config.stats, kappa=own is self.first) for own in quoted]
        self.inference: Inference = infer(self.first, config.stats)

    def mean(self, figure: Callable[[Sensitivity], float]) -> tuple[float, float]:
        values = [figure(seed) for seed in self.seeds]
        return np.mean(values), np.std(values, ddof=1) if len(values) > 1 else 0.0

    def background(self) -> str:
        settings, seeds = self.trainings
        if len(seeds) == 1:  # a constant score cannot be cut on
            return ""
        values, errors = np.transpose(
            [background_at(FIXED_SIGNAL, own, settings.luminosity_fb) for own in seeds]
        )
        return f"{values.mean():.0f} ± {values.std(ddof=1):.0f} ± {errors.mean():.0f}"

    def answer(self, quantity: str, name: str) -> tuple[float, float, float]:
        """The mean and the spread over seeds, and the bootstrap error."""
        error = vars(vars(self.inference)[f"{quantity}_mc_error"])[name]
        return *self.mean(lambda seed: vars(vars(seed)[quantity])[name]), error


def _intervals(pieces: Sequence[Interval]) -> str:
    return " and ".join(
        f"[{'< ' * p.open_low}{p.low:.1f}, {'> ' * p.open_high}{p.high:.1f}]" for p in pieces
    )


ANSWERS = {
    "stat_only": "statistics only",
    "with_systematics": "full model",
    "single_bin": "one bin, full model",
    "counting": "Eq. 11",
}
CATEGORIES = {"different_flavour": "eμ", "same_flavour": "ee and μμ"}


def main_table(classifiers: dict[str, Classifier]) -> str:
    def row(label: str, cell: Callable[[Classifier], str]) -> list[str]:
        return [label, *map(cell, classifiers.values())]

    def answer(quantity: str, name: str) -> Callable[[Classifier], str]:
        digits = 3 if quantity == "significance" else 1
        return lambda c: "{:.{d}f} ± {:.{d}f} ± {:.{d}f}".format(
            *c.answer(quantity, name), d=digits
        )

    def kappa(name: str) -> Callable[[Classifier], str]:
        return lambda c: _intervals(vars(c.seeds[0].allowed_kappa)[name])

    rows = [
        row("AUC", lambda c: with_error(*c.mean(lambda s: s.roc.auc))),
        row(
            "Background efficiency at 64%",
            lambda c: with_error(*c.mean(lambda s: s.roc.background_efficiency_at_target)),
        ),
        row(f"Background at {FIXED_SIGNAL} signal events", Classifier.background),
        *(row(f"Significance, {label}", answer("significance", n)) for n, label in ANSWERS.items()),
        *(row(f"Limit, {label}", answer("expected_limit", n)) for n, label in ANSWERS.items()),
        *(row(f"κλ, {ANSWERS[n]}", kappa(n)) for n in ("stat_only", "with_systematics")),
    ]
    return table(["", *classifiers], rows)


def gain_table(classifiers: dict[str, Trainings], baseline: Trainings) -> str:
    rows = []
    for name, trainings in classifiers.items():
        figures = gain(trainings, baseline)
        cells = (" ± ".join(f"{vars(figure)[n]:.2f}" for figure in figures) for n in ANSWERS)
        rows.append([name, *cells])
    return table(["Over `paper`", *ANSWERS.values()], rows)


def _without_heaviest(classifier: Classifier) -> Trainings:
    settings, seeds = classifier.trainings
    return settings, [without_heaviest(own, settings) for own in seeds]


def heaviest_table(classifiers: dict[str, Classifier]) -> str:
    rows = []
    for name, classifier in classifiers.items():
        settings, seeds = classifier.trainings
        found = (heaviest(own, settings) for own in seeds)
        rows.append([name, *(f"{events:.0f} (`{process}`)" for events, process, _ in found)])
    return table(["Heaviest, in expected events", *(f"seed {seed}" for seed in SEEDS)], rows)


def best_bins(classifiers: dict[str, Classifier]) -> str:
    rows = []
    for name, classifier in classifiers.items():
        for category in classifier.inference.categories:
            by_hard_event = highest_bin(classifier.first, category)
            by_slice = {name: own.sum() for name, own in by_hard_event.items()}
            weights = np.concatenate(list(by_hard_event.values()))
            largest = sorted(by_slice, key=by_slice.get, reverse=True)[:4]
            rows.append(
                [
                    name if category.name == "all" else f"{name}, {CATEGORIES[category.name]}",
                    f"{category.signal.values[-1]:.1f}",
                    f"{category.total_background.values[-1]:.0f}",
                    len(weights),
                    f"{weights.sum() ** 2 / np.sum(weights**2):.0f}",
                    f"{weights.max() / weights.sum():.0%}",
                    ", ".join(f"`{n}` {by_slice[n] / weights.sum():.0%}" for n in largest),
                ]
            )
    header = ["", "Signal", "Background", "Hard events", "Effective", "Heaviest", "Largest slices"]
    return table(header, rows)


def variant_table(variants: dict[str, tuple[Config, dict[str, Any]]]) -> str:
    rows = []
    for name, (config, options) in variants.items():
        scores = network_scores(config, **options)
        quoted = part(scores, development=False)
        result = sensitivity(quoted, config.stats)
        background = background_at(FIXED_SIGNAL, quoted, config.stats.luminosity_fb)
        significances = (vars(result.significance)[n] for n in list(ANSWERS)[:3])
        rows.append(
            [
                name,
                f"{development_loss(scores):.3f}",
                f"{result.roc.auc:.3f}",
                "{:.0f} ± {:.0f}".format(*background),
                *(f"{significance:.3f}" for significance in significances),
                _intervals(result.allowed_kappa.stat_only),
            ]
        )
    significances = (f"Z, {label}" for label in list(ANSWERS.values())[:3])
    before_binning = "Development loss", "AUC", f"Background at {FIXED_SIGNAL}"
    return table(["", *before_binning, *significances, "κλ, statistics only"], rows)


def main() -> None:
    tree = min(TREE_GRID, key=lambda options: development_loss(tree_scores(EXTENDED, options)))
    classifiers = {
        "cuts alone": Classifier(PAPER, [constant_scores(PAPER)]),
        "boosted trees": Classifier(EXTENDED, [tree_scores(EXTENDED, tree, seed=s) for s in SEEDS]),
        "`paper`": Classifier(PAPER, [network_scores(PAPER, seed=s) for s in SEEDS]),
        "`extended`": Classifier(EXTENDED, [network_scores(EXTENDED, seed=s) for s in SEEDS]),
    }
    networks = {name: classifiers[name] for name in ("`paper`", "`extended`")}
    baseline = classifiers["`paper`"]
    rivals = {name: classifiers[name] for name in ("boosted trees", "`extended`")}
    gains = {name: classifier.trainings for name, classifier in rivals.items()}
    gains["`extended` without categories"] = PAPER.stats, gains["`extended`"][1]
    template = Path(__file__).with_suffix(".md.j2").read_text()
    page = Template(template, undefined=StrictUndefined, keep_trailing_newline=True).render(
        results=main_table(classifiers),
        gain=gain_table(gains, baseline.trainings),
        heaviest=heaviest_table({"`paper`": baseline, **rivals}),
        diagnosis=gain_table(
            {n: _without_heaviest(c) for n, c in rivals.items()}, _without_heaviest(baseline)
        ),
        fixed_signal=FIXED_SIGNAL,
        tree=", ".join(f"`{name}` = {value}" for name, value in tree.items()),
        steps=variant_table({name: (config, {}) for name, config in STEPS.items()}),
        dropped=variant_table({name: (config, {}) for name, config in DROPPED.items()}),
        learning=variant_table(
            {f"{1 / parts:.0%}": (EXTENDED, {"thinning": parts}) for parts in (4, 2, 1)}
        ),
        best_bins=best_bins(networks),
    )
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
