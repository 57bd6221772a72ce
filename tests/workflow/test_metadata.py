"""Other tools' keys are accepted, unless they stand in the place of ours."""

import json

import pytest
from coffea.dataset_tools import DataGroupSpec

from hh_analysis.workflow.errors import WorkflowError
from hh_analysis.workflow.inputs.fileset import load_fileset

XSEC = {"xsec_fb": 100.0}
DATA = {"data": True}
POCKET_COFFEA = {
    "das_names": "['/TTTo2L2Nu/RunIISummer20UL18NanoAODv9/NANOAODSIM']",
    "sample": "TTTo2L2Nu",
    "year": "2018",
    "nevents": "145020000",
    "size": "310000000000",
    "xsec": "88.5",
}
GRAND_CHALLENGE = {"process": "tt", "variation": "nominal", "nevts": 10, "xsec": 729.84}


def load(folder, **datasets):
    document = {name: {"files": [f"{name}.root"]} | entry for name, entry in datasets.items()}
    (folder / "fileset.json").write_text(json.dumps(document))
    return load_fileset(folder / "fileset.json")


def metadata_of(folder, stated, **beside):
    (dataset,) = load(folder, tt={"metadata": stated, **beside})
    return dataset.metadata


@pytest.mark.parametrize(
    "foreign",
    [
        POCKET_COFFEA | {"isMC": "True", "part": "ext1"},
        GRAND_CHALLENGE,
        {"dataset": "tt", "date": "2026", "process_name": "top", "process_id": 3, "era": "A"},
        {"sum_weights2": 3, "sumw2": 3, "xsec_err": 1, "kappa_t": 2, "single": True, "_": 0},
        {"k_factor": 1, "filter_eff": 1.0, "kFactor": "1.0", "br": None, "k_factor_source": "NNLO"},
        {"parameters": ["mass"], "processor": "mine", "lumi": 59.7, "color": "red"},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_other_tools_keys_change_nothing(tmp_path, foreign):
    ours = XSEC | {"process": "tt"}
    plain = metadata_of(tmp_path, ours).model_dump()
    assert metadata_of(tmp_path, foreign | ours).model_dump() == plain
    assert metadata_of(tmp_path, ours, **foreign, name="top", nfiles=1).model_dump() == plain


def test_data_may_carry_the_keys_of_simulation(tmp_path):
    foreign = POCKET_COFFEA | {"isMC": "False", "primaryDataset": "EGamma", "k_factor": 0}
    assert metadata_of(tmp_path, foreign | DATA).data


def test_what_coffea_writes_is_read(tmp_path):
    file = {"object_path": "Events", "steps": [[0, 4], [4, 9]], "num_entries": 9, "uuid": "0"}
    written = DataGroupSpec({"tt": {"files": {"a.root": file}, "metadata": XSEC}})
    (tmp_path / "fileset.json").write_text(written.model_dump_json())
    (dataset,) = load_fileset(tmp_path / "fileset.json")
    assert [(source.tree, source.steps) for source in dataset.sources] == [("Events", ((0, 9),))]


MEANT = {
    "xsec_fb": (5.0, "xsec xs XSec cross_section crossSection_pb xsec_nb xsce_fb"),
    "kappa_lambda": (5.0, "kl kappa kLambda k_lambda kappa_3 cHHH κλ kappa_lamda"),
    "sum_weights": (5.0, "sumw genEventSumw sum_genweights nSumOfWeights sum_weight totalWeight"),
    "full_xsec_fb": (5.0, "full_xsec full_xsec_pb total_xsec"),
    "signal": (True, "isSignal is_sig Signal singal"),
    "process": ("tt", "Process proces"),
}


@pytest.mark.parametrize(
    ("ours", "key"), [(ours, key) for ours, (_, keys) in MEANT.items() for key in keys.split()]
)
def test_a_key_that_means_ours_is_refused_unless_ours_is_there(tmp_path, ours, key):
    value, rest = MEANT[ours][0], {} if ours == "xsec_fb" else XSEC
    for place in ({"stated": rest | {key: value}}, {"stated": rest, key: value}):
        with pytest.raises(WorkflowError, match=f"dataset tt: .*{key} is not read.* mean {ours}"):
            metadata_of(tmp_path, **place)
    assert getattr(metadata_of(tmp_path, rest | {key: 7, ours: value}), ours) == value


@pytest.mark.parametrize("flag", [{"isData": True}, {"is_data": "True"}, {"isMC": False}], ids=str)
def test_data_is_never_taken_for_simulation(tmp_path, flag):
    with pytest.raises(WorkflowError, match=f"{next(iter(flag))} is not read.*data"):
        metadata_of(tmp_path, XSEC | flag)
    assert metadata_of(tmp_path, DATA | flag).data


@pytest.mark.parametrize("value", [1.3, "0.5", 10, 0])
@pytest.mark.parametrize(
    "key", ["k_factor", "kFactor", "kfactor_qcd", "filter_eff", "genFiltEff", "BR", "scale_factor"]
)
def test_a_factor_on_the_yield_is_refused(tmp_path, key, value):
    with pytest.raises(WorkflowError, match=f"{key} = {value} is not applied"):
        metadata_of(tmp_path, XSEC | {key: value})


@pytest.mark.parametrize(
    ("beside", "cause"),
    [
        ({"signal": True}, "signal is not read here"),
        ({"xsec_fb": 3}, "xsec_fb is not read here"),
        ({"k_factor": 2}, "k_factor = 2 is not applied"),
        ({"tree": "T"}, "did you mean treename"),
    ],
    ids=str,
)
def test_keys_beside_the_metadata_are_not_lost(tmp_path, beside, cause):
    with pytest.raises(WorkflowError, match=cause):
        metadata_of(tmp_path, XSEC, **beside)


def test_a_cross_section_in_picobarns(tmp_path):
    assert metadata_of(tmp_path, {"xsec_pb": 0.25, "xsec": 3}).xsec_fb == 250
    assert metadata_of(tmp_path, {"xsec_pb": 0.1} | XSEC).xsec_fb == 100
    for stated, cause in (({"xsec_pb": 100} | XSEC, "disagree"), ({"xsec_pb": "1"}, "positive")):
        with pytest.raises(WorkflowError, match=cause):
            metadata_of(tmp_path, stated)


def test_variations_of_a_sample_are_not_added_to_it(tmp_path, capsys):
    def varied(name):
        return {"metadata": GRAND_CHALLENGE | XSEC | {"variation": name}}

    datasets = load(tmp_path, down=varied("scaledown"), tt=varied("nominal"), more=varied(None))
    assert [dataset.name for dataset in datasets] == ["tt", "more"]
    assert "variations of a nominal dataset: down" in capsys.readouterr().err
    for other in ("scaleup", None):
        with pytest.raises(WorkflowError, match="list only the nominal"):
            load(tmp_path, down=varied("scaledown"), other=varied(other))
