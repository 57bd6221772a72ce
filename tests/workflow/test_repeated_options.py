"""Every workspace, patch and fileset on the command line is used."""

import json
from pathlib import Path

import pyhf
import pytest

from hh_analysis.workflow.inputs import fileset as filesets
from hh_analysis.workflow.inputs.config import PRESETS
from tests.event_files import write_fileset
from tests.workflow.workspaces import write_workspace


def observed_cls(document, measurement=None):
    """By stock pyhf, at the limit that the command wrote."""
    workspace = pyhf.Workspace(document)
    model = workspace.model(measurement_name=measurement)
    limit = json.loads(Path("results/limit.json").read_text())["observed"]
    return float(pyhf.infer.hypotest(limit, workspace.data(model), model))


def test_patches_apply_in_order(main, tmp_path):
    write_workspace(tmp_path / "w.json")
    signal, observed = "/channels/0/samples/0/data/0", "/observations/0/data/0"
    for name, changes in {"a": {signal: 7, observed: 60}, "b": {signal: 12}}.items():
        patch = [{"op": "replace", "path": at, "value": value} for at, value in changes.items()]
        (tmp_path / name).write_text(json.dumps(patch))
    assert main("limit", "--workspace", "w.json", "--patch", "a", "--patch", "b")[0] == 0
    patched = write_workspace(tmp_path / "patched.json", signal=12, observed=60)
    assert observed_cls(patched) == pytest.approx(0.05, rel=0.01)


def test_workspaces_are_combined(main, tmp_path):
    first = write_workspace(tmp_path / "a.json")
    second = write_workspace(tmp_path / "b.json", channel="other", signal=15, observed=44)
    assert main("limit", "--workspace", "a.json", "--workspace", "b.json")[0] == 0
    both = first | {key: first[key] + second[key] for key in ("channels", "observations")}
    assert observed_cls(both) == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize(("options", "taken"), [([], "loose"), (["--measurement=tight"], "tight")])
def test_the_measurement_is_chosen_and_named(main, tmp_path, options, taken):
    document = write_workspace(tmp_path / "w.json")
    status, printed = main("limit", "--workspace", "w.json", *options)
    assert status == 0
    assert f"Measurement: {taken}" in printed
    assert observed_cls(document, taken) == pytest.approx(0.05, rel=0.01)


@pytest.fixture
def parts(tmp_path, samples):
    """Three filesets, each with one dataset whose cross section is its number."""
    return [
        write_fileset(tmp_path / f"{n}.json", **{n: ([samples[0] / f"{n}.root"], {"xsec_fb": i})})
        for i, n in enumerate(("b0", "b1", "s0"), start=1)
    ]


def test_filesets_are_joined_with_the_presets_own(main, parts, monkeypatch):
    monkeypatch.setattr(filesets, "bundle", {"hl-lhc": parts[2]}.get)
    before = ["--executor", "iterative", "--preset", "hl-lhc", "--fileset", parts[0]]
    assert main(*before, "select", "--fileset", parts[1], "--fileset", "bundled")[0] == 0
    cutflow = json.loads(Path("results/cutflow.json").read_text())
    totals = {name: rows[0]["xsec_fb"] for name, rows in cutflow.items()}
    assert totals == pytest.approx({"b0": 1, "b1": 2, "s0": 3})


def test_a_file_in_two_filesets_is_refused(main, parts):
    parts[1].write_text(parts[0].read_text().replace('"b0"', '"again"'))
    status, printed = main("select", "--fileset", parts[0], "--fileset", parts[1])
    assert status == 1
    assert "b0.root is listed twice" in printed


def test_the_bundled_resonances_have_a_name(main):
    datasets = filesets.joined_datasets(["bundled:resonances"], PRESETS["hl-lhc"])
    assert sorted(d.metadata.parameters["mass"] for d in datasets) == [400, 500, 600, 800, 1000]
    status, printed = main("limit", "--fileset", "bundled", "--fileset", "bundled:resonances")
    assert status == 1
    assert "use --preset hl-lhc" in printed
