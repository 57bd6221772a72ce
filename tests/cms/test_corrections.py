"""Weights and shifts from correctionlib files, against evaluations one object at a time."""

import gzip
import json
import math
import pickle

import awkward as ak
import pytest
from correctionlib import CorrectionSet

from hh_analysis import Analysis, AnalysisError, Executor, load_config
from hh_analysis.processors.files import FilePart
from hh_analysis.processors.jobs import Select
from hh_analysis.processors.result import NODE_COLUMNS, Events
from hh_analysis.workflow.inputs.fileset import Source
from hh_analysis.workflow.inputs.survey import input_file
from tests import event_loop
from tests.cms import loop
from tests.cms.files import as_dicts, columns_of, write
from tests.event_files import write_fileset

COLUMNS = columns_of(400, 3)
COLUMNS["Jet_muonSubtrFactor"] = COLUMNS["Jet_muEF"] / 2
EVENTS = list(map(loop.as_delphes, as_dicts(COLUMNS)))
SCALE = 10 / sum(event["genWeight"] for event in EVENTS)
SIDES = ["nominal", "up", "down"]


def correction(name, inputs, expression):
    """Of the reals among its inputs as x, y and z. It refuses a pT outside [15, 150)."""
    reals = [key for key, kind in inputs.items() if kind == "real"]

    def node(change):
        formula = {"nodetype": "formula", "parser": "TFormula", "variables": reals}
        formula["expression"] = f"({expression})*{change}"
        if "pt" not in inputs:
            return formula
        binning = {"nodetype": "binning", "input": "pt", "edges": [15.0, 150.0], "flow": "error"}
        return binning | {"content": [formula]}

    sides = [{"key": key, "value": node(x)} for key, x in zip(SIDES, (1, 1.04, 0.93), strict=True)]
    varied = {"nodetype": "category", "input": "side", "content": sides}
    return {
        "name": name,
        "version": 1,
        "inputs": [{"name": key, "type": kind} for key, kind in inputs.items()],
        "output": {"name": "value", "type": "real"},
        "data": varied if "side" in inputs else node(1),
    }


def document(slope=0.01):
    kinematics = {"eta": "real", "pt": "real"}
    tagging = {"side": "string", "point": "string", "flavour": "int"} | kinematics
    corrections = [
        correction("pu", {"n": "real", "side": "string"}, f"0.6+{slope}*x"),
        correction("lepton", kinematics | {"side": "string"}, "0.9+0.02*x+0.001*y"),
        correction("tag", tagging, "0.9+0.03*x+0.0005*y"),
        correction("rate", kinematics, "0.5+0.02*x+0.001*y"),
        correction("total", kinematics, "0.05+0.005*x+1/y"),
    ]
    return json.dumps({"schema_version": 2, "corrections": corrections})


DIRECT = CorrectionSet.from_string(document())
CLAMP = {"clamp": {"pt": [15, 149]}}


def clamped(particle):
    return min(max(particle["pt"], 15.0), 149.0)


def run(folder, corrections, slope=0.01, datasets=None, **changes):
    (folder / "sf.json.gz").write_bytes(gzip.compress(document(slope).encode()))
    if not (folder / "d.root").exists():
        write(folder / "d.root", COLUMNS)
    # The path in the config starts at the config's folder.
    (folder / "c.toml").write_text("[campaigns.2018UL]\ntriggers = []\nfilters = []")
    own = {name: {"file": "sf.json.gz"} | each for name, each in corrections.items()}
    config = load_config(folder / "c.toml", campaigns={"2018UL": {"corrections": own}}, **changes)
    datasets = datasets or {"d": (["d.root"], {"xsec_fb": 10, "campaign": "2018UL"})}
    fileset = write_fileset(folder / "f.json", **datasets)
    return Analysis(config, fileset=fileset, output=folder / "out", executor=Executor("iterative"))


def of_leptons(name, variable):
    def factor(event, side):
        leptons = event_loop.accepted(event[name], 10, 2.5)
        return math.prod(DIRECT["lepton"].evaluate(variable(x), clamped(x), side) for x in leptons)

    return factor


def of_tags(event, side):
    factor = 1.0
    for jet in event_loop.jets_of(event, loop.PAPER):
        if jet["hadronFlavour"] == 5:
            sf = DIRECT["tag"].evaluate(side, "M", 5, abs(jet["eta"]), clamped(jet))
            rate = DIRECT["rate"].evaluate(jet["eta"], clamped(jet))
            factor *= sf if jet["BTag"] else (1 - sf * rate) / (1 - rate)
    return factor


def of_jets(event, side):
    change = {"nominal": 1, "up": 1.1, "down": 0.9}[side]
    jets = [jet for jet in event_loop.jets_of(event, loop.PAPER) if 30 <= jet["pt"] < 150]
    return math.prod(DIRECT["rate"].evaluate(1.5, jet["pt"]) * change for jet in jets)


PILE_UP = {"name": "pu", "of": "event", "inputs": ["Pileup_nTrueInt", SIDES]}
MUONS = {"name": "lepton", "of": "muons", "inputs": ["abseta", "pt", SIDES]}
JES = {"name": "total", "of": "jet_energy", "inputs": ["eta", "pt"], **CLAMP}
WEIGHTS = {
    "pileup": (PILE_UP, lambda event, side: DIRECT["pu"].evaluate(event["Pileup_nTrueInt"], side)),
    "muon_id": (MUONS | CLAMP, of_leptons("Muon", lambda x: abs(x["eta"]))),
    "electron_id": (
        {"name": "lepton", "of": "electrons", "inputs": ["sc_eta", "pt", SIDES], **CLAMP},
        of_leptons("Electron", lambda x: x["eta"] + x["deltaEtaSC"]),
    ),
    "btag_bc": (
        {
            "name": "tag",
            "of": "b_tags",
            "inputs": [SIDES, "M", "hadronFlavour", "abseta", "pt"],
            "within": {"hadronFlavour": [4, 6]},
            "efficiency": {"file": "sf.json.gz", "name": "rate", "inputs": ["eta", "pt"], **CLAMP},
            **CLAMP,
        },
        of_tags,
    ),
    "jets": (
        {
            "name": "rate",
            "of": "jets",
            "inputs": [1.5, "pt"],
            "within": {"pt": [30, 150]},
            "uncertainty": 0.1,
        },
        of_jets,
    ),
}


def test_every_weight_and_its_sides_match_a_direct_evaluation(tmp_path):
    selection = run(tmp_path, {name: given for name, (given, _) in WEIGHTS.items()}).select()
    (found,) = selection.datasets[0].events()
    kept = event_loop.selected(EVENTS, loop.PAPER)
    assert any(
        j["hadronFlavour"] and not j["BTag"] and j["pt"] > 20 for e in kept for j in e["Jet"]
    )

    def weights(**sides):
        return [
            SCALE
            * event["genWeight"]
            * math.prod(f(event, sides.get(name, "nominal")) for name, (_, f) in WEIGHTS.items())
            for event in kept
        ]

    assert found.weight == pytest.approx(weights())
    assert selection.cutflow["d"][-1].xsec_fb == pytest.approx(sum(weights()))
    # The measured b-tagging uncertainty has replaced the assumed one.
    assert found.varied_weights.keys() == {f"{n}_{side}" for n in WEIGHTS for side in SIDES[1:]}
    for name, varied in found.varied_weights.items():
        nuisance, _, side = name.rpartition("_")
        assert varied == pytest.approx(weights(**{nuisance: side}))


def test_a_jet_energy_variation_moves_jets_and_the_type_1_met(tmp_path):
    def size(jet, sign):
        return sign * DIRECT["total"].evaluate(jet["eta"], clamped(jet)) * (jet["pt"] > 15)

    def moved(event, sign):
        (met,) = event["MissingET"]
        x, y = met["MET"] * math.cos(met["Phi"]), met["MET"] * math.sin(met["Phi"])
        for jet in loop.objects(event, "Jet"):
            pt = jet["pt"] * (1 - jet["muonSubtrFactor"])
            if pt > 15 and jet["chEmEF"] + jet["neEmEF"] < 0.9:
                x -= size(jet, sign) * pt * math.cos(jet["phi"])
                y -= size(jet, sign) * pt * math.sin(jet["phi"])
        jets = [j | {n: j[n] * (1 + size(j, sign)) for n in ("PT", "Mass")} for j in event["Jet"]]
        return event | {"Jet": jets, "MissingET": [{"MET": math.hypot(x, y)}]}

    (dataset,) = run(tmp_path, {"jes_total": JES}).select().datasets
    assert dataset.variations == ("nominal", "jes_total_up", "jes_total_down")
    entries = []
    for name, sign in zip(dataset.variations, (0, 1, -1), strict=True):
        passes = (event_loop.cuts_passed(moved(event, sign), loop.PAPER) == 7 for event in EVENTS)
        entries.append(tuple(entry for entry, is_kept in enumerate(passes) if is_kept))
        (found,) = dataset.events(name)
        assert tuple(found.entry) == entries[-1]
        met = found.graphs.nodes[found.graphs.nodes[:, NODE_COLUMNS.index("met")] == 1]
        right = [moved(EVENTS[n], sign)["MissingET"][0]["MET"] for n in found.entry]
        assert 1000 * met[:, NODE_COLUMNS.index("pt")] == pytest.approx(right, rel=1e-5)
    assert len(set(entries)) == 3


def test_objects_that_nothing_uses_reach_no_correction(tmp_path):
    def added(name, **values):
        own = {n: c for n, c in COLUMNS.items() if n.startswith(f"{name}_")}
        more = {
            n: ak.full_like(c[:, :1], values.get(n[len(name) + 1 :], 1)) for n, c in own.items()
        }
        return {n: ak.concatenate([own[n], more[n]], axis=1) for n in own}

    # The file has no values below 15 GeV, where muons of 10 to 15 GeV fill an N−1 histogram.
    assert ak.any((COLUMNS["Muon_pt"] > 10) & (COLUMNS["Muon_pt"] < 15))
    write(tmp_path / "d.root", COLUMNS | added("Jet", pt=40, eta=200, jetId=6))
    above = {"clamp": {"pt": [0, 149]}}
    (dataset,) = run(tmp_path, {"muon": MUONS | above, "jes": JES | above}).select().datasets
    assert len(dataset.weights()) == len(event_loop.selected(EVENTS, loop.PAPER))


def test_a_pile_up_factor_in_the_thousands_is_refused_unless_it_is_clamped(tmp_path):
    with pytest.raises(AnalysisError, match=r"factor 2\d{3}.* at Pileup_nTrueInt = 79.*clamp"):
        run(tmp_path, {"pileup": PILE_UP}, slope=30).select()
    clamp = {"clamp": {"Pileup_nTrueInt": [0, 0.1]}}
    (found,) = run(tmp_path, {"pileup": PILE_UP | clamp}, slope=30).select().datasets[0].events()
    kept = event_loop.selected(EVENTS, loop.PAPER)
    right = [SCALE * e["genWeight"] * (0.6 + 30 * min(e["Pileup_nTrueInt"], 0.1)) for e in kept]
    assert found.weight == pytest.approx(right)


def test_light_jets_take_their_own_factors_and_efficiency(tmp_path):
    light = WEIGHTS["btag_bc"][0] | {"within": {"hadronFlavour": [0, 1]}, "efficiency": [0.1, 0, 0]}
    selection = run(tmp_path, {"light": light}).select()

    def weight(event):
        product = SCALE * event["genWeight"]
        for jet in event_loop.jets_of(event, loop.PAPER):
            if jet["hadronFlavour"] == 0:
                sf = DIRECT["tag"].evaluate("nominal", "M", 0, abs(jet["eta"]), clamped(jet))
                product *= sf if jet["BTag"] else (1 - 0.1 * sf) / 0.9
        return product

    right = list(map(weight, event_loop.selected(EVENTS, loop.PAPER)))
    assert selection.datasets[0].weights() == pytest.approx(right)
    assert any("tags of c and b jets have no factor" in note for note in selection.notes)


def test_a_correction_travels_with_its_job_and_is_cached_by_its_content(tmp_path):
    first = run(tmp_path, {"pileup": PILE_UP})
    (before,) = first.select().datasets[0].events()
    (after,) = run(tmp_path, {"pileup": PILE_UP}, slope=0).select().datasets[0].events()
    plain = [event["genWeight"] * SCALE for event in event_loop.selected(EVENTS, loop.PAPER)]
    assert after.weight / 0.6 == pytest.approx(plain)

    (dataset,) = first.datasets
    source = Source(str(tmp_path / "d.root"), None)
    file = input_file(source, dataset, first.recipe.settings_for(dataset))
    job = Select(FilePart(**vars(file), start=0, stop=400))
    (tmp_path / "sf.json.gz").unlink()
    (tmp_path / "chunk.npz").write_bytes(pickle.loads(pickle.dumps(job)).run())
    assert Events.load(tmp_path / "chunk.npz", "nominal").weight * SCALE == pytest.approx(
        before.weight
    )


def test_data_are_not_corrected(tmp_path):
    datasets = {"d": (["d.root"], {"data": True, "campaign": "2018UL"})}
    (dataset,) = run(tmp_path, {"pileup": PILE_UP, "jes": JES}, datasets=datasets).select().datasets
    assert dataset.variations == ("nominal",)
    assert set(next(dataset.events()).weight) == {1}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (
            MUONS | {"inputs": ["pt", "abseta", SIDES]},
            r"sf.json.gz: Weight 'sf': lepton has no value.*pt from .* clamp",
        ),
        (PILE_UP | {"name": "pv"}, "sf.json.gz, of campaigns.2018UL.corrections.sf: .* it has pu"),
        (PILE_UP | {"inputs": [SIDES, "n"]}, r"in this order: n \(real\), side \(string\)"),
        (PILE_UP | {"inputs": ["Pileup_n", SIDES]}, r"Pileup_n \(an input of .*corrections.sf"),
        (PILE_UP | {"inputs": ["Jet_pt", SIDES]}, "one value for each event"),
        (PILE_UP | {"inputs": ["Pileup_nTrueInt", "central"]}, "sf.json.gz: .*central"),
        (PILE_UP | {"file": "none.json"}, "none.json.*No such file"),
        (PILE_UP | {"file": "f.json"}, "f.json.*not a correctionlib file"),
        (PILE_UP | {"clamp": {"pt": [1, 2]}}, "not among the inputs"),
        (PILE_UP | {"clip": {}}, "corrections.sf.clip"),
        (MUONS | {"of": "b_tags"}, "needs an efficiency"),
        (JES | {"name": "lepton", "inputs": ["eta", "pt", "up"]}, "relative uncertainty below 1"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_fault_names_its_file_and_is_never_skipped(tmp_path, given, cause):
    with pytest.raises(AnalysisError, match=cause):
        run(tmp_path, {"sf": given}, input={"skip_bad_files": True}).select()


@pytest.mark.slow
def test_each_correction_is_a_nuisance_of_the_fit(tmp_path):
    write(tmp_path / "b.root", columns_of(900, 4))
    write(tmp_path / "s.root", columns_of(900, 5))
    datasets = {
        "hh": (["s.root"], {"xsec_fb": 0.1, "signal": True, "campaign": "2018UL"}),
        "tt": (["b.root"], {"xsec_fb": 10, "campaign": "2018UL"}),
    }
    corrections = {"pileup": PILE_UP, "jes_total": JES, "btag_bc": WEIGHTS["btag_bc"][0]}
    run(tmp_path, corrections, datasets=datasets, classifier="trees").limit()
    workspace = json.loads((tmp_path / "out/workspace.json").read_text())
    names = {m["name"] for c in workspace["channels"] for s in c["samples"] for m in s["modifiers"]}
    assert names & {*corrections, "jes", "btag"} == corrections.keys()
    results = (tmp_path / "out/results.json").read_text()
    assert "sf.json.gz:pu" in json.loads(results)["campaigns"]["2018UL"]["files"]
    assert str(tmp_path) not in results
