"""A saved model gives a campaign's arrays the scores that a run gives its files."""

import awkward as ak
import pytest
import uproot
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory

from hh_analysis import Analysis, AnalysisError, Executor, SavedModel, load_config
from tests.cms.files import columns_of, write, write_json
from tests.event_files import write_fileset


@pytest.mark.filterwarnings("ignore:Missing cross-reference:RuntimeWarning")  # of small files
@pytest.mark.parametrize(
    "metadata", [{"campaign": "2018UL", "data": True}, {"campaign": "2024", "xsec_fb": 1.0}]
)
def test_a_campaign(tmp_path, metadata):
    path = write(tmp_path / "d.root", columns_of(400, 1, 9 if "data" in metadata else 15))
    mask = write_json(tmp_path / "mask.json", {"1": [[1, 9]], "2": [[2, 8]]})
    config = load_config(
        campaigns={"2018UL": {"certified": str(mask)}} if "data" in metadata else {}
    )
    fileset = write_fileset(tmp_path / "fileset.json", d=([path], metadata))
    where = {"output": tmp_path / "out", "executor": Executor("iterative")}
    (dataset,) = Analysis(config, model="bundled", fileset=fileset, **where).score().datasets
    expected = dataset.variations["nominal"].score
    with uproot.open(path) as file:
        options = {"treepath": "Events", "schemaclass": NanoAODSchema, "metadata": metadata}
        events = NanoEventsFactory.from_root(file, **options).events()
        found = SavedModel("bundled", config, metadata=metadata).score(events)
        assert len(expected) > 3
        assert ak.drop_none(found).tolist() == pytest.approx(expected, abs=1e-6)
        with pytest.raises(AnalysisError, match=f"of the campaign {metadata['campaign']}"):
            SavedModel("bundled", config).score(events)
