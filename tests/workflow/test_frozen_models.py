"""A stored model never scores its own training events, and notices a changed feature."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from pyarrow import parquet

from hh_analysis import (
    Analysis,
    AnalysisError,
    BoostedTrees,
    Executor,
    Feature,
    branch,
    load_config,
    load_definition,
    variables,
)
from hh_analysis.models import storage
from hh_analysis.models.scoring import score
from hh_analysis.processors.trials.trying import mark_of
from tests.event_files import (
    collections,
    random_events,
    write_delphes,
    write_fileset,
    write_nanoaod,
)

#: Both classes have one distribution, and the two METs differ by 0.01%. Release 0.7.0 trained a
#: model with each MET on these events, and stored its scores.
STORED = Path(__file__).parents[1] / "stored/0.7.0/folds"
WIDE = {"m_bb": [0, 500], "dr_bb": 2}
NO_VARIATIONS = {"jet_energy_scale": 0, "b_tag": 0}


def trees(*features):
    """They learn their events by heart."""
    return BoostedTrees(0.5, 12, 4, 3, 1.0, features=features)


@pytest.fixture
def run(tmp_path):
    def make(*definition, model=None, fileset=STORED / "fileset.json", **changes):
        config = load_config(**{"selection": WIDE, "variations": NO_VARIATIONS} | changes)
        where = {"output": tmp_path / "results", "executor": Executor("iterative")}
        return Analysis(config, definition=definition, model=model, fileset=fileset, **where)

    return make


def trained(analysis, path):
    scores = analysis.score()
    path.write_bytes((analysis.output / "model.safetensors").read_bytes())
    return scores


def values(scores):
    return np.concatenate([dataset.variations["nominal"].score for dataset in scores.datasets])


def identities(analysis):
    """By the entry in the one file."""
    (events,) = analysis.select().datasets[0].events()
    return dict(zip(events.entry.tolist(), events.identity.tolist(), strict=True))


def test_another_met_leaves_every_event_with_the_fit_that_never_saw_it(run, tmp_path):
    model = tmp_path / "model.safetensors"
    before = trained(run(trees("m_bb", "pt_bb", "m_ll", "pt_ll")), model)
    after = run(model=model, nanoaod={"met": "PuppiMET"}).score()
    assert values(after).tolist() == values(before).tolist()


def test_an_identity_depends_on_no_setting_nor_on_the_format(run, tmp_path):
    events = random_events(200, seed=3)
    columns = collections(events)
    columns["Fat"] = ak.with_field(columns["Jet"], columns["Jet"].Eta + np.float32(0.01), "Eta")
    columns["Loose"] = ak.with_field(columns["Muon"], columns["Muon"].PT * np.float32(1.01), "PT")
    columns["Calo"] = ak.with_field(columns["MissingET"], columns["MissingET"].MET * 2, "MET")
    with uproot.recreate(tmp_path / "rich.root") as file:
        types = {name: column.type.content for name, column in columns.items()}
        names = {"counter_name": "{}_size".format, "field_name": "{}.{}".format}
        file.mktree("Delphes", types, **names).extend(columns)

    def found(path, **changes):
        fileset = write_fileset(tmp_path / "one.json", tt=([path], {"xsec_fb": 1}))
        return identities(run(fileset=fileset, **changes))

    usual, rich = found(write_delphes(tmp_path / "plain.root", events)), tmp_path / "rich.root"
    assert len(set(usual.values())) == len(usual)
    for other in (
        found(rich, delphes={"jets": "Fat", "muons": "Loose", "met": "Calo", "cleaning_dr": 0.4}),
        found(rich, selection=WIDE | {"b_jets": "tagged", "b_tag_bit": 1, "jet_eta": 1.5}),
        found(write_nanoaod(tmp_path / "nano.root", events), nanoaod={"muon_isolation": ""}),
    ):
        shared = usual.keys() & other.keys()
        assert len(shared) > 30
        assert {entry: other[entry] for entry in shared} == {e: usual[e] for e in shared}


def test_the_rule_for_identities_is_the_one_that_stored_models_rely_on(run):
    assert identities(run())[0] == 2073174192663476890


@pytest.mark.parametrize("met", ["MET", "PuppiMET"])
def test_a_model_of_0_7_0_keeps_its_folds_under_any_cuts(run, tmp_path, met):
    model, expected = STORED / f"model_{met}.safetensors", STORED / f"scores_{met}.npz"
    expected = values(storage.load_scores(expected))
    assert values(run(model=model, nanoaod={"met": met}).score()) == pytest.approx(expected)

    storage.save(storage.load(model), again := tmp_path / "again.safetensors")
    tighter = values(run(model=again, nanoaod={"met": met}, selection=WIDE | {"met": 50}).score())
    assert 100 < len(tighter) < len(expected)
    assert np.isin(tighter.round(9), expected.round(9)).all()


def test_an_export_keeps_those_folds_too(run):
    analysis = run(model=STORED / "model_MET.safetensors")
    (path,) = analysis.export("parquet").files
    expected = values(storage.load_scores(STORED / "scores_MET.npz"))
    assert np.sort(parquet.read_table(path)["score"]) == pytest.approx(np.sort(expected))


@pytest.mark.parametrize(("then", "now"), [("MET", "PuppiMET"), ("PuppiMET", "MET")])
@pytest.mark.parametrize("least_met", [20, 40])
def test_a_model_of_0_7_0_is_refused_once_its_objects_have_changed(run, then, now, least_met):
    changes = {"nanoaod": {"met": now}, "selection": WIDE | {"met": least_met}}
    with pytest.raises(AnalysisError, match=f"trained on these events with {then}, so"):
        run(model=STORED / f"model_{then}.safetensors", **changes).score()


def test_a_model_of_0_7_0_scores_new_events_with_any_objects(run, fileset):
    scores = run(model=STORED / "model_PuppiMET.safetensors", fileset=fileset).score()
    assert len(values(scores)) > 500


def boost(events):
    return events.bb.pt + 2 * events.met.pt


def test_a_model_refuses_a_feature_that_has_changed_and_takes_one_that_was_rewritten(run, tmp_path):
    model = tmp_path / "model.safetensors"
    before = trained(run(trees("boost", "met"), Feature("boost", boost)), model)
    rewritten = Feature("boost", lambda e: e.met.pt + (e.b1 + e.b2).pt + e.met.pt)
    assert values(run(rewritten, model=model).score()) == pytest.approx(values(before))

    in_tev = Feature("boost", lambda e: boost(e) / 1000)
    with pytest.raises(AnalysisError, match="'boost' has changed since the model was trained"):
        run(in_tev, model=model)
    with pytest.raises(AnalysisError, match="'boost' has changed"):
        score(run(trees("boost", "met"), in_tev).select(), storage.load(model))
    with pytest.raises(AnalysisError, match=r"'met' has changed .* with the built-in one"):
        run(rewritten, Feature("met", variables.pt_bb), model=model)


def test_a_model_misses_a_feature_that_took_a_built_in_ones_place(run, tmp_path):
    trained(run(trees("met"), Feature("met", boost)), model := tmp_path / "model.safetensors")
    with pytest.raises(AnalysisError, match="'met' has changed"):
        run(model=model)


def test_the_bundled_weights_refuse_a_replaced_feature(run):
    with pytest.raises(AnalysisError, match="'met' has changed"):
        run(Feature("met", boost), model="bundled", preset="extended")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("e.bb.pt", "1.001 * e.bb.pt"),
        ("e.b1.eta", "-e.b1.eta"),
        ("e.b1.pt", "np.minimum(e.b1.pt, 1000)"),
        ("ak.sum(e.jets.pt > 30, axis=1)", "ak.sum(e.jets.pt > 31, axis=1)"),
        ("e.l1.flavour == 11", "e.l2.flavour == 11"),
        ("branch(e.b1, 'btagDeepFlavB')", "branch(e.b1, 'btagPNetB')"),
        ("branch(e.b1, 'jetId') & 2", "branch(e.b1, 'jetId') & 4"),
        ("branch(e, 'FatJet_pt')[:, 3]", "branch(e, 'FatJet_pt')[:, 4]"),  # fails in the trial
    ],
)
def test_a_mark_follows_the_feature_and_not_its_file(tmp_path, first, second):
    def mark(name, text, above=""):
        (tmp_path / name).write_text(
            f"{above}import awkward as ak, numpy as np\nfrom hh_analysis import *\n"
            f"definition = [Feature('x', lambda e: {text})]"
        )
        return mark_of(*load_definition(tmp_path / name))

    assert mark("a.py", first).matches(mark("moved.py", first, above="# A comment.\n"))
    assert not mark("a.py", first).matches(mark("a.py", second))


def test_the_invented_events_are_those_that_stored_models_rely_on():
    def of_everything(e):
        jets = ak.sum(e.jets.energy * e.jets.tagged + e.jets.px * e.jets.true_b, axis=1)
        leptons = e.l1.pz * e.l1.charge + e.l2.py * e.l2.flavour
        read = branch(e, "Rho") + branch(e.b2, "area")
        return jets + leptons + ak.sum(e.photons.pz, axis=1) + e.met.px + read

    sums = mark_of(Feature("x", of_everything)).sums
    assert sums[::16] == pytest.approx((1305.4655139, 955.7765203), rel=1e-9)
