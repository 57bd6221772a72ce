"""Several patches, measurements and workspaces."""

import itertools

import pyhf
import pytest

from hh_analysis.stats.engine.combination import ASIMOV_MEASUREMENT
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.limits import upper_limit, workspace_limit
from tests.stats.workspaces import counting, modifier, write

NORM = modifier("norm", "normsys", {"hi": 1.1, "lo": 0.9})


def part(channel, observed=53, *, measurement="test", **options):
    spec = counting([5], [50], [observed], NORM, **options)
    spec["channels"][0]["name"] = spec["observations"][0]["name"] = channel
    spec["measurements"][0]["name"] = measurement
    return spec


def files(folder, *documents):
    return [write(folder / f"{number}.json", each) for number, each in enumerate(documents)]


def replacing(path, value):
    return [{"op": "replace", "path": path, "value": value}]


def test_every_patch_applies_and_the_last_wins(tmp_path):
    signal = "/channels/0/samples/0/data"
    patches = (
        replacing(signal, [2]),
        replacing("/observations/0/data", [70]),
        replacing(signal, [9]),
    )
    path, *paths = files(tmp_path, part("sr"), *patches)
    for order, events in (paths, 9), (paths[::-1], 2):
        by_hand = upper_limit(counting([events], [50], [70], NORM), cl=0.95)
        assert workspace_limit(path, order, cl=0.95) == by_hand


def test_the_measurement_is_chosen_and_named():
    spec = part("sr", measurement="fixed", parameters=[{"name": "norm", "fixed": True}])
    spec["measurements"] += part("sr", measurement="nominal")["measurements"]
    first, second = (upper_limit(spec, cl=0.95, measurement=name) for name in (None, "nominal"))
    assert (first.measurement, second.measurement) == ("fixed", "nominal")
    assert first.observed == pytest.approx(upper_limit(counting([5], [50], [53]), cl=0.95).observed)
    assert second.observed == upper_limit(part("sr"), cl=0.95).observed
    with pytest.raises(StatsError, match="no measurement 'other', only 'fixed', 'nominal'"):
        upper_limit(spec, cl=0.95, measurement="other")


def test_workspaces_in_any_order_are_one_model(tmp_path):
    whole = upper_limit(counting([5] * 3, [50] * 3, [53, 41, 60], NORM), cl=0.95)
    paths = files(tmp_path, part("c"), part("a", 41, measurement="other"), part("b", 60))
    for order in itertools.permutations(paths):
        limit = workspace_limit(order, cl=0.95)
        assert limit.observed == pytest.approx(whole.observed, rel=1e-5)
        assert limit.expected == pytest.approx(whole.expected, rel=1e-5)
        assert limit.measurement == "other + test"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")
def test_a_blind_part_leaves_no_observed_limit_in_either_order(tmp_path, order):
    parts = [part("blind", 50, measurement=ASIMOV_MEASUREMENT), part("seen", 70)][::order]
    by_pyhf = dict(pyhf.Workspace.combine(*map(pyhf.Workspace, parts)))
    for limit in workspace_limit(files(tmp_path, *parts), cl=0.95), upper_limit(by_pyhf, cl=0.95):
        assert limit.observed is None
        assert "in place of data: 'blind'" in limit.notes[0]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (part("a"), "more than one has a channel 'a'"),
        (part("b", poi="r"), "parameters of interest differ"),
        (part("b", parameters=[{"name": "norm", "inits": [2]}]), "share the parameter 'norm'"),
    ],
)
def test_parts_that_disagree_are_refused(tmp_path, other, cause):
    paths = files(tmp_path, part("a", parameters=[{"name": "norm", "inits": [1]}]), other)
    with pytest.raises(StatsError, match=rf"0\.json \+ .*1\.json.*{cause}"):
        workspace_limit(paths, cl=0.95)
