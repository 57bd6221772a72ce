"""Writes docs/comparison.md: `make comparison`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from benchmarks import variants
from benchmarks.gain import gain
from benchmarks.halves import chosen_and_other
from benchmarks.high_scores import background_at, highest_bin
from benchmarks.markdown import ANSWERS, answer, seeds_table, table, write_page
from benchmarks.variants import HL_LHC, SEEDS, Variant
from benchmarks.yields import Yield
from hh_analysis import Executor
from hh_analysis.report.wording import with_error
from hh_analysis.stats.inference import infer
from hh_analysis.stats.result import Answers, Inference, Sensitivity
from hh_analysis.stats.sensitivity import sensitivity

PAGE = Path("docs/comparison.md")
_FITS = ("counting", "stat_only", "with_systematics")
CATEGORIES = {"all": "all", "different_flavour": "eμ", "same_flavour": "ee and μμ"}
#: The background is also given where this many signal events remain, which needs no bins.
FIXED_SIGNAL = (10, 20, 40)
RUN_2_FB, TOYS = 140.0, 500


def inferred(variant: Variant) -> Inference:
    return infer(variant.scores, variant.settings)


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
                *(answer(inference, "significance", name) for name in _FITS),
                answer(inference, "expected_limit"),
            ]
        )
    significances = "Z, counting", "Z, statistics only", "Z, full model"
    return table(["", "S", "B", "Bins", *significances, "Limit"], rows)


def significances(fits: Iterable[Sensitivity]) -> str:
    return ", ".join(f"{fit.significance.with_systematics:.2f}σ" for fit in fits)


class Result:
    """Of the preset, whose bundled weights are those of the first seed."""

    def __init__(self, executor: Executor) -> None:
        self.scores = list(map(variants.network, SEEDS))
        self.seeds = [sensitivity(s, HL_LHC.stats, kappa=s is self.scores[0]) for s in self.scores]
        self.inference = infer(
            self.scores[0], replace(HL_LHC.stats, toys=TOYS), map_jobs=executor.map
        )

    @cached_property
    def table(self) -> str:
        return seeds_table(self.inference, self.seeds, ANSWERS)

    @cached_property
    def processes(self) -> str:
        """Tabulate the simulated backgrounds in the fit, above its working point."""
        cut, rows = self.inference.working_point.score, []
        datasets = [d for d in self.scores[0].datasets if d.kind == "background"]
        total = Yield.scored(datasets, cut)
        parts = {d.process: [e for e in datasets if e.process == d.process] for d in datasets}
        yields = {f"`{name}`": Yield.scored(own, cut) for name, own in parts.items()}
        for name, own in sorted({**yields, "all": total}.items(), key=lambda row: -row[1].value):
            events, share = own.times(self.inference.luminosity_fb), own.value / total.value
            heaviest = events.by_hard_event.max()
            rows.append([name, events, f"{share:.0%}", f"{own.effective:.0f}", f"{heaviest:.1f}"])
        return table(["", "Events", "Share", "Effective", "Heaviest"], rows)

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
    """Tabulate the background at each fixed signal, also over that of the first row."""
    luminosity_fb, rows, first = HL_LHC.stats.luminosity_fb, [], None
    for variant in own:
        found = [background_at(n, variant.scores, luminosity_fb) for n in FIXED_SIGNAL]
        ratios = [a.over(b) for a, b in zip(found, first, strict=True)] if first else repeat("")
        rows.append([variant.name, *chain(*zip(found, ratios, strict=False))])
        first = first or found
    return table(["", *chain(*((f"B at S = {n}", "Ratio") for n in FIXED_SIGNAL))], rows)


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
    over_trees = gain((settings, result.scores), (variants.NO_COLOUR_MODEL, trees))
    run_2 = replace(settings, luminosity_fb=RUN_2_FB)
    first_rule = (sensitivity(each, variants.FIRST_RULE, kappa=False) for each in result.scores)
    values = {
        "result": result,
        "seeds": significances(result.seeds),
        "seeds_with_first_rule": significances(first_rule),
        "point": result.inference.working_point,
        "limit": result.inference.limit,
        "kappa": result.seeds[0].kappa_likelihood.interval_95,
        "kappa_without_pairs": result.seeds[0].allowed_kappa.with_systematics,
        "run_2": sensitivity(scores, run_2, kappa=False),
        "steps": steps,
        "checks": checks,
        "projections": projections,
        "halves": answers_table({"the half that chose": [chosen], "the other half": [other]}),
        "gain": answers_table({"network over trees": over_trees}),
        "classifiers": backgrounds_table(variants.classifiers()),
        "learning": backgrounds_table(variants.learning_curve()),
    }
    write_page(PAGE, values)


if __name__ == "__main__":
    main()
