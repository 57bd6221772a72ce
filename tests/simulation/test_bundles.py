"""The committed shards are those of their plans, and share no hard event with another bundle."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from hh_analysis.simulation import plans
from hh_analysis.simulation.definitions import Slice
from hh_analysis.simulation.detectors import load_detector
from hh_analysis.simulation.importance import bundled_importance, load_importance
from hh_analysis.simulation.shard_job import Recipe
from hh_analysis.simulation.shards import records_in

SAMPLES = Path(plans.__file__).parent / "samples"
FOLDERS = {"paper": ".", "bbyy": "bbyy", "hl-lhc": "hl-lhc", "resonances": "hl-lhc/resonances"}


def planned(name):
    plan = plans.load_plan(name)
    importance = load_importance(bundled_importance(plan.detector))
    recipe = Recipe(load_detector(plan.detector), importance, name.endswith("-pilot"))
    return {str(job): job for process in plan.processes for job in plan.jobs(process, recipe)}


def test_no_two_planned_or_earlier_shards_of_a_process_share_a_seed_or_a_name():
    jobs = [job for name in plans.built_in_names() for job in planned(name).values()]
    # The pilots of both detectors are the same hard events, and are in no bundle.
    pilots = {(job.process.name, job.seed) for job in jobs if job.recipe.pilot}
    final = [job for job in jobs if not job.recipe.pilot]
    # The bundles of 0.7.0 had the numbers up to 26.
    assert min(job.index for job in final) > 26
    earlier = {(job.process.name, replace(job, index=n).seed) for job in final for n in range(27)}

    seeds = Counter((job.process.name, job.seed) for job in final)
    seeds.update(pilots | earlier)
    assert max(seeds.values()) == 1
    # A hard event's number follows from the name of its shard.
    assert len(set(map(str, final))) == len(final)


@pytest.mark.parametrize(("name", "folder"), FOLDERS.items())
def test_a_bundle_holds_only_shards_as_they_were_planned(name, folder):
    jobs, records = planned(name), records_in(SAMPLES / folder)
    assert len(records) == len(jobs), "a preset reads a bundle that is not whole"
    for path, record in records.items():
        job = jobs[f"{path.parent.name}/{path.stem}"]
        made = {piece["name"]: piece for piece in record["definition"]["slices"]}
        assert Slice(**made[job.piece.name]) == job.piece, path
        assert record["seed"] == job.seed, path
        assert record["detector"] == job.recipe.detector.name, path
        assert record["importance"] == job.recipe.importance.digest, path


def test_the_bundles_stay_small_enough_for_a_wheel():
    shards = (path for folder in FOLDERS.values() for path in records_in(SAMPLES / folder))
    assert sum(path.stat().st_size for path in shards) < 95e6
