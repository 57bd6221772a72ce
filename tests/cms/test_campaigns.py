"""Campaigns, their rows and their luminosities, against a plain loop."""

import json
from functools import partial

import numpy as np
import pytest
from coffea.nanoevents import BaseSchema, NanoEventsFactory
from coffea.processor import IterativeExecutor, Runner
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis import AnalysisError, HiggsPairProcessor, load_config
from hh_analysis.processors.cms import jet_id
from hh_analysis.processors.cms.campaigns import built_in, campaign_of
from hh_analysis.processors.cms.certified import is_certified, read_mask
from hh_analysis.processors.states.bbll.defaults import CUTS
from tests.cms import loop
from tests.cms.files import as_dicts, columns_of, without, write, write_json
from tests.event_files import random_events, write_delphes
from tests.workflow.selections import analysis

V9, V12, V15 = (columns_of(250, version, version) for version in (9, 12, 15))
MC, DATA = {"xsec_fb": 10.0}, {"data": True}
MASK = {"1": [[7, 9], [1, 3]], "2": [[4, 4]]}


def flags(name):
    return {key: built_in()[name][key] for key in ("triggers", "filters")}


def expected(columns, name, mask=None, **objects):
    events = [loop.as_delphes(event, **objects) for event in as_dicts(columns)]
    return loop.rows(events, mask=mask, **flags(name))


def select(folder, columns, metadata, **changes):
    datasets = {"d": ([write(folder / "d.root", columns)], metadata)}
    return analysis(folder, datasets, **changes).select()


@pytest.mark.parametrize(
    ("name", "version", "tagger", "above", "met", "identified"),
    [
        ("2016UL", 9, "btagDeepFlavB", 0.2489, "MET", loop.stored_id),
        ("2017UL", 9, "btagDeepFlavB", 0.3040, "MET", loop.stored_id),
        ("2018UL", 9, "btagDeepFlavB", 0.2783, "MET", loop.stored_id),
        ("2018UL", 15, "btagUParTAK4B", 0.1610, "PuppiMET", loop.run2_id),
        ("2022", 12, "btagPNetB", 0.245, "PuppiMET", loop.mended_id),
        ("2023", 13, "btagPNetB", 0.1917, "PuppiMET", loop.run3_id),
        ("2024", 15, "btagUParTAK4B", 0.1272, "PuppiMET", loop.run3_id),
    ],
)
def test_each_campaign_gives_the_cutflow_of_a_loop(
    tmp_path, name, version, tagger, above, met, identified
):
    columns = {9: V9, 12: V12, 15: V15}.get(version) or columns_of(250, 1, version)
    selection = select(tmp_path, columns, MC | {"campaign": name})
    left = expected(columns, name, tagger=tagger, above=above, met=met, jet_id=identified)
    assert loop.counted(selection.cutflow["d"]) == loop.counts(left)
    assert len(left["two_leptons"]) > len(left["trigger"]) > len(left["filters"]) > 0
    total, kept = (sum(e["genWeight"] for e in left[row]) for row in ("all", "m_bb"))
    assert selection.cutflow["d"][-1].xsec_fb == pytest.approx(10 * kept / total)
    assert ["no jet veto map" in note for note in selection.notes] == [True] * (name >= "2022")


@pytest.mark.parametrize(
    ("rule", "stored", "tight"),
    [
        ("run3", True, loop.mended_id),
        ("run3", False, loop.run3_id),
        ("2017", False, loop.run2_id),
        ("2016", False, partial(loop.run2_id, year=2016)),
    ],
)
def test_the_jet_id_in_every_region(rule, stored, tight):
    rng, size = np.random.default_rng(0), 5000
    fractions = [0, 0.005, 0.3, 0.5, 0.85, 0.95, 0.985, 0.995, 1]
    every = {n: rng.choice(fractions, size) for n in ("neHEF", "neEmEF", "chHEF", "muEF", "chEmEF")}
    every |= {
        f"{n}Multiplicity": rng.choice(np.uint8([0, 1, 2, 3, 128]), size) for n in ("ch", "ne")
    }
    every |= {"eta": rng.uniform(-3.3, 3.3, size), "jetId": rng.choice(np.uint8([0, 2, 6]), size)}
    leaves = jet_id.leaves_for(rule, {"Jet_jetId"} if stored else set(), 6)
    found = jet_id.jet_id(rule, {name: every[name] for name in ("eta", *leaves)})
    reach = 2.4 if rule == "2016" else 2.7
    for jet, value in zip(as_dicts(every), found, strict=True):
        is_lepton = abs(jet["eta"]) <= reach and max(jet["muEF"], jet["chEmEF"]) >= 0.8
        assert value == ((2 if is_lepton else 6) if tight(jet) else 0)


def test_without_a_campaign_old_files_keep_their_rows_and_later_ones_are_refused(tmp_path):
    left = loop.rows([loop.as_delphes(event, above=0.277, gap=False) for event in as_dicts(V9)])
    assert loop.counted(select(tmp_path, V9, MC).cutflow["d"]) == loop.counts(left)
    assert tuple(left) == CUTS
    for columns in (V12, V15):
        with pytest.raises(AnalysisError, match=r'after NanoAODv9.*"campaign"'):
            select(tmp_path, columns, MC)


@pytest.mark.slow
def test_data_are_masked_counted_once_and_blinded_from_the_last_cut(tmp_path):
    first = write(tmp_path / "a.root", {name: column[:170] for name, column in V9.items()})
    second = write(tmp_path / "b.root", {n: c[100:] for n, c in V9.items()}, rntuple=True)
    stream = DATA | {"campaign": "2018UL", "process": "data"}
    datasets = {"a": ([first], stream), "b": ([second], stream)}
    changes = {"2018UL": {"certified": str(write_json(tmp_path / "mask.json", MASK))}}
    selection = analysis(tmp_path, datasets, campaigns=changes, input={"chunk_size": 90}).select()
    left = loop.counts(expected(V9, "2018UL", MASK))
    assert loop.counted(selection.cutflow["data"])[2:] == left[2:]
    assert left[2][1] > left[3][1] > left[-1][1] > 0
    published = json.loads((tmp_path / "results/cutflow.json").read_text())["data"]
    assert [row["cut"] for row in published] == [name for name, _ in left[:-1]]
    assert any("50.0% of the recorded events are certified" in note for note in selection.notes)

    # The cache goes by the content of the mask.
    write_json(tmp_path / "mask.json", {"2": [[1, 10]]})
    again = analysis(tmp_path, datasets, campaigns=changes, input={"chunk_size": 90}).select()
    left = loop.counts(expected(V9, "2018UL", {"2": [[1, 10]]}))
    assert loop.counted(again.cutflow["data"])[2:] == left[2:]


@pytest.mark.slow
@settings(max_examples=10, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 8)), min_size=1, max_size=6))
def test_ranges_of_blocks_may_overlap_in_any_order(tmp_path_factory, spans):
    ranges = [[first, first + length] for first, length in spans]
    mask = read_mask(write_json(tmp_path_factory.mktemp("mask") / "m.json", {"7": ranges, "9": []}))
    runs, blocks = np.repeat([7, 8, 9], 40), np.tile(np.arange(40), 3)
    assert is_certified(mask, runs, blocks).tolist() == [
        run == 7 and any(a <= block <= b for a, b in ranges)
        for run, block in zip(runs, blocks, strict=True)
    ]


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        pytest.param(
            {"5": [[1, 9]]},
            "certifies none of the data of 2018UL, which are of the runs 1 to 2",
            marks=pytest.mark.slow,
        ),
        ({"1": [[3, 2]]}, "run 1 must have a list"),
        ({"1": [1, 2]}, "run 1 must have a list"),
        ({"runs": [[1, 2]]}, "not the number of a run"),
        ([], "must list certified blocks"),
    ],
)
def test_a_mask_that_is_wrong_is_named(tmp_path, mask, cause):
    changes = {"all": {"certified": str(write_json(tmp_path / "mask.json", mask))}}
    with pytest.raises(AnalysisError, match=f"mask.json.*{cause}"):
        select(tmp_path, V9, DATA | {"campaign": "2018UL"}, campaigns=changes)


@pytest.mark.parametrize(
    ("campaign", "run", "cause"),
    [
        ("2017UL", 315267, "is of 2018UL"),
        ("2022", 362759, "is of 2022EE"),
        ("2022EE", 357899, "is of 2022\\."),
        ("2023", 369802, "369803 is of 2023BPix"),
        ("2023BPix", 369802, "369802 is of 2023\\."),
        ("2023BPix", 380000, "is of 2024"),
        ("2024", 370000, "is of 2023BPix"),
        ("2024", 392000, "far from the runs 378981 to 386951"),
        ("2016UL", 275000, "is of 2016ULAPV"),
        ("2016ULAPV", 280000, "is of 2016UL\\."),
        ("2016UL", 260000, "far from"),
        ("2016UL", 278769, None),
        ("2016ULAPV", 278806, None),
        ("2022", 358500, None),
        ("2022EE", 362759, None),
    ],
)
def test_data_must_be_of_their_half_year(tmp_path, campaign, run, cause):
    columns = {name: column[:12] for name, column in V15.items()}
    columns["run"] = run + np.arange(12) % 2
    if cause is None:
        assert select(tmp_path, columns, DATA | {"campaign": campaign}).cutflow["d"][0].events == 12
        return
    with pytest.raises(AnalysisError, match=f"campaign {campaign}, but its run .*{cause}"):
        select(tmp_path, columns, DATA | {"campaign": campaign})


def test_electrons_in_the_gap_are_vetoed_by_their_cluster(tmp_path):
    stated = MC | {"campaign": "2018UL"}
    vetoed, kept = (loop.counts(expected(V9, "2018UL", gap=gap)) for gap in (True, False))
    assert vetoed[2] != kept[2]
    slimmed = without(V9, "Electron_deltaEtaSC")
    direct = slimmed | {"Electron_superclusterEta": V9["Electron_eta"] + V9["Electron_deltaEtaSC"]}
    assert loop.counted(select(tmp_path, direct, stated).cutflow["d"]) == vetoed
    switched_off = select(tmp_path, V9, stated, campaigns={"all": {"electron_gap": []}})
    assert loop.counted(switched_off.cutflow["d"]) == kept
    selection = select(tmp_path, slimmed, stated)
    assert loop.counted(selection.cutflow["d"]) == kept
    assert "gap are kept, since files lack Electron_deltaEtaSC" in selection.notes[0]


def test_slimmed_simulation_runs_without_a_row_and_such_data_are_refused(tmp_path):
    slimmed = without(V9, "HLT_", "Flag_hfNoisy", "Photon_")
    selection = select(tmp_path, slimmed, MC | {"campaign": "2018UL"})
    filters = [name for name in flags("2018UL")["filters"] if name in slimmed]
    left = loop.counts(loop.rows(list(map(loop.as_delphes, as_dicts(slimmed))), filters=filters))
    assert loop.counted(selection.cutflow["d"]) == [*left[:3], ("trigger", left[2][1]), *left[3:]]
    notes = " ".join(json.loads((tmp_path / "results/selection.json").read_text())["notes"])
    for words in (
        "graphs lack photons",
        "row trigger run without",
        "without Flag_hfNoisyHitsFilter",
    ):
        assert words in notes
    with pytest.raises(AnalysisError, match=r"none of the triggers.*campaigns.2018UL.triggers"):
        select(tmp_path, slimmed, DATA | {"campaign": "2018UL"})
    applied = select(
        tmp_path, slimmed, DATA | {"campaign": "2018UL"}, campaigns={"2018UL": {"triggers": []}}
    )
    assert loop.counted(applied.cutflow["d"]) == left


@pytest.mark.parametrize(
    ("columns", "campaign", "cause"),
    [
        (without(V9, "Muon_mediumId"), None, r"Muon_mediumId \(set nanoaod.muon_id"),
        (without(V9, "MET_"), "2018UL", r"MET_pt, MET_phi \(set campaigns.2018UL.met"),
        (without(V9, "Photon_mva"), None, r"Photon_mvaID_WP90 \(set nanoaod.photon_id"),
        (without(V9, "genWeight"), None, r'genWeight \(for recorded data, set "data"'),
        (V9, 2022, r"Jet_btagPNetB \(set campaigns.2022.b_tagger.*has btagDeepFlavB"),
        (without(V15, "Jet_chHEF"), "2024", r"Jet_chHEF \(set campaigns.2024.jet_id"),
        (V12, "2024", "no working point is known.*campaigns.2024.b_tag_min"),
        (V9, "2018", "campaign 2018, but there are only 2016UL"),
        (V9 | {"Jet_btagDeepFlavB": V9["Jet_pt"] * 0 - 3000}, None, "never filled.*-3000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_a_file_lacks_is_named_with_its_setting(tmp_path, columns, campaign, cause):
    with pytest.raises(AnalysisError, match=cause):
        select(tmp_path, columns, MC | {"campaign": campaign})


def test_settings_of_a_campaign_that_no_dataset_has_are_named(tmp_path):
    assert select(tmp_path, V9, MC, nanoaod={"met": "PuppiMET"}).notes == ()
    changes = {"2018UL": {"met": "PuppiMET"}, "all": {"triggers": ["HLT_IsoMu24"]}}
    notes = select(tmp_path, V9, MC, campaigns=changes).notes
    assert [note.split()[0] for note in notes] == ["[campaigns.2018UL]", "[campaigns.all]"]


def test_a_delphes_file_has_no_campaign(tmp_path):
    file = write_delphes(tmp_path / "d.root", random_events(5, 0))
    with pytest.raises(AnalysisError, match="not NanoAOD"):
        analysis(tmp_path, {"d": ([file], MC | {"campaign": "2022"})}).select()


def test_a_config_changes_campaigns_and_adds_its_own():
    def objects(name, **changes):
        config = load_config(**changes)
        assert load_config(**config.as_document()) == config
        return campaign_of(name, config.campaign_changes).objects

    assert objects("2022", nanoaod={"met": "MET"}).met == "MET"
    assert objects("2022", nanoaod={"muon_id": "tightId"}).met == "PuppiMET"
    assert objects("2022", nanoaod={"met": "A"}, campaigns={"2022": {"met": "B"}}).met == "B"
    assert objects("2022", campaigns={"2022": {"b_tagger": "btagDeepFlavB"}}) is None
    mine = objects("mine", campaigns={"mine": {"like": "2023BPix", "jet_id_min": 6}})
    assert (mine.b_tagger, mine.b_tag_min, mine.jet_id_min) == ("btagPNetB", 0.1919, 6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[campaigns.2022]\ntrigger = []", "did you mean triggers"),
        ("[campaigns.all]\nlike = '2022'", "unknown key campaigns.all.like"),
        ("[campaigns.2022]\ntriggers = 'HLT_IsoMu24'", "campaigns.2022.triggers"),
        ("[campaigns.2018]\nmet = 'MET'", "there is no campaign 2018"),
        ("campaigns = 3", "campaigns"),
        ("[luminosities_fb]\n2022 = 0", "luminosities_fb.2022 must be positive"),
        ("folder = '/'", "unknown key folder"),
    ],
)
def test_faults_in_a_config_name_it(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(AnalysisError, match=f"c.toml: .*{cause}"):
        load_config(tmp_path / "c.toml")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    return {
        "old": (
            [write(folder / "a.root", V9)],
            {"xsec_fb": 10, "campaign": "2018UL", "process": "tt"},
        ),
        "new": (
            [write(folder / "b.root", V12)],
            {"xsec_fb": 12, "campaign": "2022", "process": "tt"},
        ),
    }


def test_each_campaign_counts_with_its_luminosity(tmp_path, mixed):
    run3 = {"tagger": "btagPNetB", "above": 0.245, "met": "PuppiMET", "jet_id": loop.mended_id}
    old, new = (
        xsec * sum(e["genWeight"] for e in left["m_bb"]) / sum(e["genWeight"] for e in left["all"])
        for xsec, left in ((10, expected(V9, "2018UL")), (12, expected(V12, "2022", **run3)))
    )
    # Both add up to 68, so the cache must tell them apart by more than that.
    for first, second in ((60, 8), (8, 60)):
        run = analysis(tmp_path, mixed, luminosities_fb={"2018UL": first, "2022": second})
        weights = sum(e.weight.sum() for d in run.select().datasets for e in d.events())
        published = json.loads((tmp_path / "results/cutflow.json").read_text())["tt"][-1]["xsec_fb"]
        assert run.config.stats.luminosity_fb == 68
        assert [68 * weights, 68 * published] == pytest.approx([first * old + second * new] * 2)


def test_a_luminosity_that_could_be_wrong_is_refused_or_named(tmp_path, mixed):
    both = {"2018UL": 60, "2022": 20}
    data = {"data": (["data.root"], DATA | {"campaign": "2018UL"})}
    signal = {"hh": (["hh.root"], MC | {"signal": True, "campaign": "2018UL"})}
    old = {"old": mixed["old"]}
    for datasets, changes, cause in (
        (mixed, {}, "which lacks 2018UL, 2022"),
        (mixed, {"luminosities_fb": {"2022": 8}}, "which lacks 2018UL"),
        (old, {"luminosities_fb": both}, "no dataset has that campaign"),
        (mixed | data, {"luminosities_fb": both, "luminosity_fb": 300}, "the data have the 80"),
        (mixed | data | signal, {"luminosities_fb": both, "unblind": True}, "2022 has no data"),
        (old | data | signal, {"unblind": True}, "It is not the default"),
        ({"new": mixed["new"]} | signal, {"luminosities_fb": both}, "tt has no dataset of 2018UL"),
    ):
        with pytest.raises(AnalysisError, match=cause):
            analysis(tmp_path, datasets, **changes).limit()
    notes = analysis(tmp_path, mixed, luminosities_fb=both, luminosity_fb=300).select().notes
    assert "80 fb⁻¹ are scaled to 300" in notes[-1]


def test_a_background_that_lacks_a_campaign_is_refused_unless_another_stands_in(tmp_path, mixed):
    both = {"luminosities_fb": {"2018UL": 60, "2022": 20}}
    columns = columns_of(250, 2)
    tw = write(tmp_path / "tw.root", columns)
    stated = {"xsec_fb": 3, "campaign": "2018UL", "process": "tw"}
    whole = ([write(tmp_path / "c.root", columns_of(20, 3))], {"xsec_fb": 1, "process": "tw"})
    apart = {name: (files, own | {"process": name}) for name, (files, own) in mixed.items()}
    for datasets, cause in (
        (mixed | {"tw": ([tw], stated)}, r'tw has no dataset of 2022\n.*"also_for": \["2022"\]'),
        (mixed | {"tw": ([tw], stated), "more": whole}, "tw has no dataset of 2022"),
        (apart, r"old has no dataset of 2022\n  new has no dataset of 2018UL"),
        (mixed | {"tw": ([tw], stated | {"also_for": ["2023"]})}, "which lacks 2023"),
    ):
        with pytest.raises(AnalysisError, match=cause):
            analysis(tmp_path, datasets, **both).select()
    standing_in = mixed | {"tw": ([tw], stated | {"also_for": [2022]})}
    left = expected(columns, "2018UL")
    total, kept = (sum(e["genWeight"] for e in left[row]) for row in ("all", "m_bb"))
    found = analysis(tmp_path, standing_in, **both).select().cutflow["tw"]
    assert found[-1].xsec_fb == pytest.approx(3 * kept / total)


def test_a_slice_that_one_campaign_lacks_is_named(tmp_path, mixed):
    more = [write(tmp_path / "c.root", columns_of(20, 3))], mixed["old"][1]
    run = analysis(tmp_path, mixed | {"more": more}, luminosities_fb={"2018UL": 6, "2022": 2})
    assert "tt add up to 20 fb in 2018UL, 12 fb in 2022" in run.select().notes[-1]


def test_the_processor_takes_a_campaign_from_coffeas_metadata(mixed):
    events = NanoEventsFactory.from_root(
        {mixed["old"][0][0]: "Events"},
        schemaclass=BaseSchema,
        metadata={"dataset": "d", "campaign": "2018UL"},
        mode="eager",
    ).events()
    found = HiggsPairProcessor().process(events)["d"]["histograms"]["cutflow_unweighted"]
    assert list(zip(found.axes[0], found.values(), strict=True)) == loop.counts(
        expected(V9, "2018UL")
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_coffeas_runner_gives_each_dataset_its_campaign(tmp_path, mixed):
    changes = {"luminosities_fb": {"2018UL": 60, "2022": 8}}
    ours = analysis(tmp_path, mixed, **changes).select().cutflow["tt"]
    (tmp_path / "theirs").mkdir()
    run = analysis(tmp_path / "theirs", mixed, **changes)
    runner = Runner(IterativeExecutor(status=False), schema=BaseSchema)
    assert run.accept(runner(run.coffea_fileset(), run.processor())).cutflow["tt"] == ours
