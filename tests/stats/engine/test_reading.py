"""Our reading of workspaces and patches, against pyhf's and jsonpatch's."""

import copy
import pickle

import jsonpatch
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis.stats.engine.documents import apply_operations
from hh_analysis.stats.engine.loading import Background, load
from hh_analysis.stats.engine.workspace import schema
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.limits import exclusion_of, upper_limit
from tests.stats.workspaces import counting, modifier, random_workspace, stock_model


def assert_same_parameters(spec):
    model, ours = stock_model(spec)[0], load(spec).likelihood
    config, others = model.config, np.arange(len(ours.names)) != ours.poi
    assert (list(ours.names), ours.poi) == (config.par_names, config.poi_index)
    assert ours.channels == config.channel_slices
    lower, upper = np.array(config.suggested_bounds()).T
    capped = np.where(np.isinf(ours.upper), 10, ours.upper)
    stock = config.suggested_init(), config.suggested_fixed(), lower, upper
    for own, theirs in zip((ours.initial, ours.fixed, ours.lower, capped), stock, strict=True):
        assert own[others].tolist() == np.array(theirs)[others].tolist()
    for name in config.auxdata_order:
        own, constraint = config.par_slice(name), config.param_set(name)
        widths = np.where(ours.fixed[own], 0, constraint.width())
        assert ours.widths()[own] == pytest.approx(widths)
        scale = getattr(constraint, "factors", 1)
        assert ours.auxiliary[own] * scale == pytest.approx(constraint.auxdata)


@settings(max_examples=5)
@given(st.integers(0, 10_000))
def test_parameters_are_pyhfs(seed):
    assert_same_parameters(random_workspace(seed))


@pytest.mark.parametrize(
    "settings",
    [
        [],
        [{"name": "z", "sigmas": [0.2, 0.3, 0.4], "auxdata": [1, 0.9, 1.1], "fixed": False}],
        [{"name": "y", "factors": [4, 9, 2], "auxdata": [3, 9, 0], "inits": [1, 2, 3]}],
        [{"name": "unused", "fixed": True}, {"name": "y", "bounds": [[0.5, 2]] * 3}],
    ],
)
def test_empty_bins_and_settings_are_read_as_pyhf_does(settings):
    kinds = {"z": "staterror", "y": "shapesys", "x": "staterror"}
    modifiers = (modifier(name, kind, [2, 1, 0]) for name, kind in kinds.items())
    spec = counting([1, 1, 1], [9, 0, 4], [9, 0, 4], *modifiers, parameters=settings)
    assert_same_parameters(spec)


def small(*modifiers, **setting):
    parameters = [{"name": "x"} | setting] if setting else []
    return counting([5], [50], [53], *modifiers, parameters=parameters)


def changed(spec, path, value):
    return jsonpatch.apply_patch(spec, [{"op": "add", "path": path, "value": value}])


NORM = modifier("x", "normsys", {"hi": 1.1, "lo": 0.9})
SHAPESYS = modifier("x", "shapesys", [5])
SAMPLE = "/channels/0/samples/1"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (small(NORM, modifier("x", "normfactor")), "'x' names both"),
        (small(modifier("x", "histosys", {"hi_data": [1, 2], "lo_data": [1]})), "'x' has 2"),
        (small(modifier("x", "staterror", [1, 2])), "'b' of channel 'sr' has 1 bins"),
        (small(modifier("x", "normsys", {"hi": 1.1})), r"samples\.1\.modifiers\.0.*lo: Field"),
        (small(modifier("x", "other")), "other"),
        (small(modifier("x", "lumi")), "must be named 'lumi'"),
        (small(modifier("lumi", "lumi")), "must set inits, bounds, auxdata of 'lumi'"),
        (small(SHAPESYS, SHAPESYS), "2 shapesys named 'x'"),
        (changed(small(SHAPESYS), "/channels/0/samples/0/modifiers/-", SHAPESYS), "2 shapesys"),
        (small(NORM, sigmas=[2]), "sets sigmas of 'x'"),
        (small(NORM, inits=[0, 0]), "2 inits for 'x', not 1"),
        (small(NORM, fixed="no"), "fixed"),
        (small(NORM, typo=1), "typo"),
        (counting([5], [50], [53], parameters=[{"name": "mu"}] * 2), "2 parameter settings"),
        (counting([5], [50, 1], [53]), "differ in their numbers of bins"),
        (changed(small(), f"{SAMPLE}/data", ["50"]), r"samples\.1\.data\.0"),
        (changed(small(), SAMPLE, None), r"samples\.1"),
        (changed(small(), "/version", "2.0.0"), "version"),
        (
            changed(
                counting([5, 1], [50, 9], [53, 9], modifier("x", "shapefactor")),
                "/measurements/0/config/poi",
                "x",
            ),
            "2 components",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_pyhf_refuses_is_refused_with_its_cause(spec, cause):
    with pytest.raises(Exception):  # noqa: B017 (pyhf's share no base class)
        stock_model(spec)
    with pytest.raises(StatsError, match=cause):
        load(spec)


def test_a_staterror_on_other_samples_in_another_channel_is_refused():
    spec = small(modifier("x", "staterror", [5]))
    other = copy.deepcopy(spec["channels"][0]) | {"name": "cr"}
    other["samples"][1]["name"] = "c"
    with pytest.raises(StatsError, match="same samples"):
        load(changed(spec, "/channels/-", other))


POINTERS = st.sampled_from(
    ["/a", "/a/0", "/a/1", "/a/-", "/a/0/b", "/a/1/b", "/a/1/b/0", "/a/0/b/-", "/c", "/c/b"]
)
OPERATIONS = st.fixed_dictionaries(
    {
        "op": st.sampled_from(["add", "remove", "replace", "move", "copy"]),
        "path": POINTERS,
        "from": POINTERS,
        "value": st.builds(lambda: {"b": [7]}),
    }
)


@settings(max_examples=200)
@given(st.lists(OPERATIONS, max_size=3))
def test_patching_equals_jsonpatchs_and_changes_neither_input(operations):
    document = {"a": [{"b": [1]}, {"b": [2]}, {"b": [3]}], "c": {"b": [4]}}
    before = copy.deepcopy((document, operations))
    moves = [each for each in operations if each["op"] == "move"]
    try:
        expected = jsonpatch.apply_patch(*copy.deepcopy(before))
    except Exception:
        expected = None
    # jsonpatch overlooks this rule of the standard within lists.
    if expected is None or any(m["path"].startswith(m["from"] + "/") for m in moves):
        with pytest.raises(Exception):  # noqa: B017
            apply_operations(document, operations)
    else:
        assert apply_operations(document, operations)[0] == expected
    assert (document, operations) == before


def test_a_background_reads_only_what_a_patch_changes(monkeypatch):
    whole = random_workspace(3)
    spec = copy.deepcopy(whole)
    signal = spec["channels"][0]["samples"].pop(0)
    background = pickle.loads(pickle.dumps(Background(spec)))
    adding = {"op": "add", "path": "/channels/0/samples/0", "value": signal}
    scaling = {"op": "replace", "path": "/channels/1/samples/2/data/0", "value": 30}
    patches = [adding, scaling], [adding]
    specs = jsonpatch.apply_patch(whole, [scaling]), whole
    expected = [exclusion_of(load(each), cl=0.95) for each in specs]
    assert expected[0] != expected[1]

    def watched(document, channel, place):
        read.append((channel, document["name"]))
        return read_sample(document, channel, place)

    read, read_sample = [], schema.read_sample
    monkeypatch.setattr(schema, "read_sample", watched)
    assert [exclusion_of(background.patched(each), cl=0.95) for each in patches] == expected
    assert read == [("sr", "signal"), ("cr", "other"), ("sr", "signal")]
    with pytest.raises(StatsError, match=r"samples\.2\.data\.0"):
        background.patched([scaling | {"value": "many"}])


@pytest.mark.parametrize(("toys", "total"), [(0, 7), (50, 10)])
def test_progress_rises_to_its_total(toys, total):
    steps = []
    upper_limit(small(), cl=0.9, toys=toys, progress=lambda *step: steps.append(step))
    assert list(dict.fromkeys(done for done, _ in steps)) == list(range(total + 1))
    assert steps[-1] == (total, total)
