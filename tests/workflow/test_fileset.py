import json

import pytest

from hh_analysis import AnalysisError
from hh_analysis.workflow.inputs.fileset import Source, load_fileset

XSEC = {"xsec_fb": 1}


def load(folder, document, **options):
    path = folder / "fileset.json"
    path.write_text(document if isinstance(document, str) else json.dumps(document), "utf-8")
    return load_fileset(path, **options)


@pytest.mark.parametrize(
    ("files", "tree"),
    [
        (["é 1.root"], None),
        ("é 1.root", None),
        (["é*.root"], None),
        (["~/run [1]/é 1.root"], None),
        ({"é 1.root": "T"}, "T"),
        ({"é 1.root": {"object_path": "T", "steps": None}}, "T"),
        (["é 1.root:T"], "T"),
        (["é 1.root:skim/T;2"], "skim/T;2"),
    ],
)
def test_every_way_to_name_a_file(tmp_path, monkeypatch, files, tree):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / "run [1]"
    folder.mkdir()
    (folder / "é 1.root").touch()
    text = json.dumps({"a": {"files": files, "metadata": XSEC | {"year": 2018}}}, indent=1)
    (dataset,) = load(folder, "\ufeff" + text.replace("\n", "\r\n"))
    assert dataset.sources == (Source(str(folder / "é 1.root"), tree),)


def test_xcache_takes_the_place_of_the_host(tmp_path):
    files = ["root://far.example//store/a.root", "/store/b.root", "https://web.example/c.root"]
    (dataset,) = load(tmp_path, {"a": {"files": files, "metadata": XSEC}}, xcache="root://xcache/")
    assert [source.location for source in dataset.sources] == [
        "root://xcache//store/a.root",
        "root://xcache//store/b.root",
        "https://web.example/c.root",
    ]


def one(files=("a.root",), **metadata):
    return {"a": {"files": list(files), "metadata": metadata}}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (one(xsec_fb=0), "xsec_fb: Input should be greater than 0"),
        (one(xsec_fb=-1), "xsec_fb: Input should be greater than 0"),
        (one(xsec_fb=float("nan")), "xsec_fb: Input should be a finite number"),
        (one(), "xsec_fb is missing"),
        (one(xsec=1), "did you mean xsec_fb"),
        (one(xsec_fb=1, is_signal=True), "did you mean signal"),
        (one(xsec_fb=1, signal="false"), "signal: Input should be a valid boolean"),
        (one(xsec_fb=1, data=True), "data can have neither"),
        (one([], xsec_fb=1), "at least one file"),
        (one(["a.root", "./a.root"], xsec_fb=1), "a.root is listed twice"),
        (one(xsec_fb=1) | {"b": one(xsec_fb=2)["a"]}, "a.root is listed twice"),
        ('{"a": {"files": {"a.root": "T", "a.root": "T"}}}', "a.root is listed twice"),
        (one(xsec_fb=1) | {"b": one(["b"], process="a", data=True)["a"]}, "process a mixes"),
        ({"a": {"file": ["a.root"]}}, "did you mean files"),
        ({"a": ["a.root"]}, "must have the form"),
        ("[]", "maps the names of datasets"),
        ('{"a": 1,}', "line 1"),
        ("[" * 100_000, "nested more than 32 levels"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_faults_name_the_file_and_the_cause(tmp_path, document, cause):
    with pytest.raises(AnalysisError, match=f"fileset.json: .*{cause}"):
        load(tmp_path, document)
