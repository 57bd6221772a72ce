"""The way from the `paper` preset to `hl-lhc`, and the checks of its result."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.classifiers import FOLDER, first_training, scores_of, trained_on_share
from benchmarks.degraded import degraded, more_pile_up, without_soft_jets_and_masses
from hh_analysis import BoostedTrees, Config, Feature, load_definition, variables
from hh_analysis.models.result import Scores
from hh_analysis.processors.settings import Variations
from hh_analysis.stats.settings import BinningRule, StatsSettings, Uncertainties
from hh_analysis.workflow.inputs.config import PRESETS
from hh_analysis.workflow.inputs.fileset import bundle

PAPER, EXTENDED, HL_LHC = (PRESETS[name] for name in ("paper", "extended", "hl-lhc"))
WITHOUT_TRACKS = replace(HL_LHC, tracks="none")
SEEDS = (0, 1, 2)
#: The best of five settings on the development part.
TREES = BoostedTrees(max_depth=5, learning_rate=0.05, max_iter=600, min_samples_leaf=150)
_NEW_NUISANCES = ("jer", "met_resolution", "mistag", "shower_", "tw_interference")


@dataclass(frozen=True)
class Variant:
    name: str
    scores: Scores
    settings: StatsSettings = HL_LHC.stats


def _with_sizes(**changes: Any) -> StatsSettings:
    return replace(HL_LHC.stats, uncertainties=replace(HL_LHC.stats.uncertainties, **changes))


#: A classifier without tracks does not rest on the colour model.
NO_COLOUR_MODEL = _with_sizes(colour_model={})
#: The settings as they were fixed before any result was seen.
FIRST_RULE = replace(HL_LHC.stats, binning=BinningRule())
#: The shards of `tw_b_rest` that were planned before any result was seen.
_FIRST_TW = {f"tw/b_rest_{number}.root" for number in range(100, 105)}


def _single(config: Config) -> Config:
    return replace(config, network=replace(config.network, ensemble=1))


def network(seed: int) -> Scores:
    """Return the scores of one training of the preset. The bundled one has the first seed."""
    start = first_training(HL_LHC, seed) if seed else None
    return scores_of(HL_LHC, seed=seed, start_from=start)


def trees(seed: int, tracks: str = "none") -> Scores:
    return scores_of(replace(_single(HL_LHC), tracks=tracks), definition=[TREES], seed=seed)


def _example(name: str) -> list[Any]:
    return list(load_definition(Path(__file__).parents[1] / f"examples/{name}.py"))


def _only_ww(scores: Scores) -> Scores:
    return Scores(tuple(d for d in scores.datasets if d.kind != "signal" or d.process == "hh"))


def _with_old_nuisances(scores: Scores) -> Scores:
    datasets = (
        replace(
            d,
            variations={n: e for n, e in d.variations.items() if not n.startswith(_NEW_NUISANCES)},
            reweighted=tuple(n for n in d.reweighted if not n.startswith(_NEW_NUISANCES)),
        )
        for d in scores.datasets
    )
    return replace(scores, datasets=tuple(datasets))


def _with_part_of_tw(*, added: bool) -> Scores:
    """Score the bundle with only the first shards of `tw_b_rest`, or only the added ones."""
    source, path = bundle("hl-lhc"), FOLDER / f"{'added' if added else 'first'}_tw.json"
    fileset = json.loads(source.read_text())
    for name, dataset in fileset.items():
        dataset["files"] = {
            str(source.parent / file): tree
            for file, tree in dataset["files"].items()
            if name != "tw_b_rest" or (file not in _FIRST_TW) == added
        }
    path.write_text(json.dumps(fileset))
    return scores_of(HL_LHC, fileset=path, model="bundled")


def steps() -> Iterator[Variant]:
    """Each keeps the changes before it."""
    yield Variant("`paper`", scores_of(PAPER), PAPER.stats)
    yield Variant("network: `extended`", scores_of(EXTENDED), EXTENDED.stats)
    for name, settings in (("detector", EXTENDED.network), ("network: training", HL_LHC.network)):
        scores = scores_of(replace(EXTENDED, network=settings), fileset=bundle("hl-lhc"))
        yield Variant(name, _only_ww(scores), EXTENDED.stats)
    plain, scores = _with_old_nuisances(scores_of(WITHOUT_TRACKS)), scores_of(HL_LHC)
    softer = replace(HL_LHC.stats, uncertainties=Uncertainties(), assumed_backgrounds={})
    yield Variant("selection", _only_ww(plain), softer)
    yield Variant("signal", plain, softer)
    yield Variant("tracks", _with_old_nuisances(scores), softer)
    yield Variant("nuisances: `hl-lhc`", scores)


def checks() -> Iterator[Variant]:
    scores, start = scores_of(HL_LHC), first_training(HL_LHC)
    yield Variant("as quoted", scores)
    yield Variant("the binning rule as first fixed", scores, FIRST_RULE)
    yield Variant("only the first shards of `tw_b_rest`", _with_part_of_tw(added=False))
    yield Variant("only its added shards", _with_part_of_tw(added=True))
    yield Variant("without tracks", scores_of(WITHOUT_TRACKS), NO_COLOUR_MODEL)
    yield Variant("categories merged", scores, replace(HL_LHC.stats, categories=False))
    flat = _with_sizes(slopes={}, tt_shower=0.6)
    yield Variant("a flat 60% on tt̄ in place of the slopes", scores, flat)
    yield Variant(
        "with the development part", scores_of(replace(HL_LHC, leave_out_development=False))
    )
    fileset = degraded(more_pile_up, FOLDER)
    yield Variant(
        "35 GeV of pile-up in the MET", scores_of(HL_LHC, fileset=fileset, start_from=start)
    )
    # The same numbers as the inputs that they replace have where no jet is near.
    unradiated = [
        Feature("m_bb_radiated", variables.m_bb),
        Feature("min_dr_bb_j", lambda events: 0 * events.bb.pt + 4),
    ]
    fileset = degraded(without_soft_jets_and_masses, FOLDER)
    yield Variant(
        "no input that pile-up jets spoil",
        scores_of(HL_LHC, fileset=fileset, definition=unradiated),
    )
    yield Variant("three control regions", scores_of(HL_LHC, definition=_example("three_regions")))


def projections() -> Iterator[Variant]:
    """Yield what other assumptions would give. These rows are not the headline."""
    # ParticleNet tags 84% of b jets at the momenta that matter, which sizes the nuisance `btag`.
    retagged = replace(HL_LHC, variations=replace(HL_LHC.variations, b_tag_efficiency=0.84))
    scores = scores_of(retagged, definition=_example("modern_tagger"), model="bundled")
    yield Variant("CMS's ParticleNet as the b tagger", scores)
    halved = _with_sizes(theory_scale=0.5, mc_errors=False)
    yield Variant("half the theory errors, and no MC errors", scores_of(HL_LHC), halved)


def classifiers() -> Iterator[Variant]:
    yield Variant("trees, built-in variables", trees(0))
    yield Variant("trees, also the track variables", trees(0, "variables"))
    yield Variant("network without tracks", scores_of(WITHOUT_TRACKS))
    yield Variant("network with tracks, as quoted", scores_of(HL_LHC))
    for seed in SEEDS[1:]:
        yield Variant(f"the same, with seed {seed}", network(seed))


def learning_curve() -> Iterator[Variant]:
    """Yield single networks, which cost a third of the ensemble."""
    config = replace(_single(HL_LHC), variations=Variations(0, 0))
    for parts in (4, 2, 1):
        yield Variant(f"{1 / parts:.0%}", trained_on_share(config, parts))
    started = scores_of(config, start_from=first_training(HL_LHC))
    yield Variant("100%, after the first training", started)
