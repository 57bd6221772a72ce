"""Writes docs/comparison.md: `make comparison`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from jinja2 import StrictUndefined, Template

from benchmarks import variants
from benchmarks.classifiers import scores_of
from benchmarks.gain import gain
from benchmarks.halves import chosen_and_other
from benchmarks.high_scores import background_at, highest_bin
from benchmarks.markdown import table
from benchmarks.variants import HL_LHC, SEEDS, Variant
from hh_analysis import Executor
from hh_analysis.report.wording import allowed_values, with_error
from hh_analysis.stats.inference import infer
from hh_analysis.stats.result import Answers, Inference
from hh_analysis.stats.sensitivity import sensitivity

PAGE = Path("docs/comparison.md")
ANSWERS = {
    "counting": "counting",
    "stat_only": "statistics only",
    "single_bin": "one bin, full model",
    "with_systematics": "full model",
}
CATEGORIES = {"all": "all", "different_flavour": "eμ", "same_flavour": "ee and μμ"}
#: The background is also given where this many signal events remain, which needs no bins.
FIXED_SIGNAL = (10, 20, 40)
RUN_2_FB, TOYS = 140.0, 500


def inferred(variant: Variant) -> Inference:
    return infer(variant.scores, variant.settings)


def answer(inference: Inference, quantity: str, name: str) -> tuple[float, float]:
    """Return one answer with its MC error."""
    return tuple(vars(vars(inference)[key])[name] for key in (quantity, f"{quantity}_mc_error"))


def fits_table(own: Iterable[Variant], executor: Executor) -> str:
    own, rows = list(own), []
    for variant, inference in zip(own, executor.map(inferred, own), strict=True):
        point = inference.working_point
        bins = sum(e >= point.score for each in inference.categories for e in each.edges[:-1])
        rows.append(
            [
                variant.name,
                f"{point.signal_events:.1f}",
                with_error(point.background_events, point.background_error),
                bins,
                *(
                    with_error(*answer(inference, "significance", name))
                    for name in ("counting", "stat_only", "with_systematics")
                ),
                with_error(*answer(inference, "expected_limit", "with_systematics")),
            ]
        )
    significances = "Z, counting", "Z, statistics only", "Z, full model"
    return table(["", "S", "B", "Bins", *significances, "Limit"], rows)


class Result:
    """Of the preset, whose bundled weights are those of the first seed."""

    def __init__(self, executor: Executor) -> None:
        self.scores = [scores_of(HL_LHC, seed=seed) for seed in SEEDS]
        self.seeds = [sensitivity(s, HL_LHC.stats, kappa=s is self.scores[0]) for s in self.scores]
        self.inference = infer(
            self.scores[0], replace(HL_LHC.stats, toys=TOYS), map_jobs=executor.map
        )

    @cached_property
    def table(self) -> str:
        rows = []
        for name, label in ANSWERS.items():
            rows.append([label])
            for quantity in ("significance", "expected_limit"):
                values = [vars(vars(seed)[quantity])[name] for seed in self.seeds]
                rows[-1] += [with_error(*answer(self.inference, quantity, name))]
                rows[-1] += [f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}"]
        return table(["", "Significance (σ)", "Three seeds", "Limit", "Three seeds"], rows)

    @cached_property
    def best_bins(self) -> str:
        rows = []
        for category in self.inference.categories:
            by_hard_event = highest_bin(self.scores[0], category)
            shares = {name: own.sum() for name, own in by_hard_event.items()}
            weights = np.concatenate(list(by_hard_event.values()))
            largest = sorted(shares, key=shares.get, reverse=True)[:4]
            rows.append(
                [
                    CATEGORIES[category.name],
                    f"{category.signal.values[-1]:.1f}",
                    f"{category.total_background.values[-1]:.0f}",
                    f"{weights.sum() ** 2 / np.sum(weights**2):.0f}",
                    f"{weights.max() / weights.sum():.0%}",
                    ", ".join(f"`{n}` {shares[n] / weights.sum():.0%}" for n in largest),
                ]
            )
        return table(["", "S", "B", "Effective", "Heaviest", "Largest slices"], rows)


def backgrounds_table(own: Iterable[Variant]) -> str:
    rows = (
        [v.name]
        + [with_error(*background_at(n, v.scores, v.settings.luminosity_fb)) for n in FIXED_SIGNAL]
        for v in own
    )
    return table(["", *(f"B at S = {signal}" for signal in FIXED_SIGNAL)], rows)


def answers_table(rows: dict[str, Sequence[Answers]]) -> str:
    cells = (
        [name, *(" ± ".join(f"{vars(each)[n]:.2f}" for each in own) for n in ANSWERS)]
        for name, own in rows.items()
    )
    return table(["", *ANSWERS.values()], cells)


def main() -> None:
    with Executor() as executor:
        result = Result(executor)
        steps = fits_table(variants.steps(), executor)
        checks = fits_table(variants.checks(), executor)
        projections = fits_table(variants.projections(), executor)
    scores, settings = result.scores[0], HL_LHC.stats
    trees = [variants.trees(seed) for seed in SEEDS]
    chosen, other = chosen_and_other(scores, settings)
    over_trees = gain((settings, result.scores), (settings, trees))
    template = Path(__file__).with_suffix(".md.j2").read_text()
    page = Template(template, undefined=StrictUndefined, keep_trailing_newline=True).render(
        result=result,
        point=result.inference.working_point,
        limit=result.inference.limit,
        kappa=allowed_values(result.seeds[0].kappa_likelihood.interval_95),
        kappa_without_pairs=allowed_values(result.seeds[0].allowed_kappa.with_systematics),
        run_2=sensitivity(scores, replace(settings, luminosity_fb=RUN_2_FB), kappa=False),
        steps=steps,
        checks=checks,
        projections=projections,
        halves=answers_table({"the half that chose": [chosen], "the other half": [other]}),
        gain=answers_table({"network over trees": over_trees}),
        classifiers=backgrounds_table([Variant("network", scores), Variant("trees", trees[0])]),
        learning=backgrounds_table(variants.learning_curve()),
        with_error=with_error,
    )
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
