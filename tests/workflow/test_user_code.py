"""A user's functions are checked, and the cache and the workers follow all that they use."""

import json
import sys
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pytest

from hh_analysis import (
    Analysis,
    AnalysisError,
    Classifier,
    Cut,
    Executor,
    Feature,
    Histogram,
    Region,
    Shift,
    Weight,
    branch,
    load_config,
    load_definition,
    noise,
)
from hh_analysis.common import importing, shipping
from hh_analysis.common.errors import DefinitionError
from hh_analysis.common.shipping import Shipped
from hh_analysis.processors.files import InputFile
from hh_analysis.processors.jobs import Inspect
from hh_analysis.workflow.inputs.recipe import RunRecipe
from tests.event_files import random_events, write_delphes, write_fileset
from tests.processors.running import process
from tests.workflow.selections import selected_xsec

# Some users' files leave an npz open, and Python may collect it during any later test.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

EVENTS = random_events(120, seed=4)
PLAIN = selected_xsec(EVENTS, 1.0)
NO_VARIATIONS = {"jet_energy_scale": 0, "b_tag": 0}
HEAD = "import numpy as np, json, os\nfrom pathlib import Path\nfrom hh_analysis import *\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_delphes(tmp_path / "tt.root", EVENTS)
    fileset = write_fileset(tmp_path / "fileset.json", tt=([path], {"xsec_fb": 1.0}))

    def make(definition, executor="iterative", **changes):
        config = load_config(variations=NO_VARIATIONS, **changes)
        return Analysis(
            config, definition=definition, fileset=fileset, executor=Executor(executor, 1)
        )

    return make


def factor(analysis):
    """By which the published yield differs from a plain loop's."""
    analysis.run("select")
    return json.loads(Path("results/cutflow.json").read_text())["tt"][-1]["xsec_fb"] / PLAIN


def write(files, value):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".npz"):
            np.savez(name, k=[value])
        else:
            Path(name).write_text(text.replace("VALUE", str(value)))


def own(expression, top="", inside="pass", **files):
    text = f"{HEAD}{top}\ndef f(e):\n    {inside}\n    return {expression}\n"
    named = {name.replace("__", "/").replace("_", "."): each for name, each in files.items()}
    return named | {"code/a.py": text + "definition = [Weight('w', f)]"}


def helper(decorator):
    text = f"import functools, numba, numpy\n{decorator}\ndef k(x):\n    return VALUE * x\n"
    return own("float(helper.k(1.0))", "import helper", code__helper_py=text)


SOURCES = {
    "lru_cache": helper("@functools.lru_cache"),
    "singledispatch": helper("@functools.singledispatch"),
    "numba": helper("@numba.njit"),
    "vectorize": helper("@numpy.vectorize"),
    "late import": own("helper.K", inside="import helper", code__helper_py="K = VALUE"),
    "import_module": own(
        "importlib.import_module('helper').K", "import importlib", code__helper_py="K = VALUE"
    ),
    "folder of modules that import each other": own(
        "tools.one.k()",
        "import tools.one",
        code__tools__one_py="import tools.two\ndef k():\n    from .three import K\n    return K",
        code__tools__two_py="import tools.one",
        code__tools__three_py="K = VALUE",
    ),
    "cached_property": own(
        "table.k",
        "from functools import *\nclass T:\n    k = cached_property(lambda _: VALUE)\ntable = T()",
    ),
    "file inside": own("np.load('sf.npz')['k'][0]", sf_npz=""),
    "file at the top": own("sf['k'][0]", "sf = np.load('sf.npz')", sf_npz=""),
    "file found by a pattern": own(
        "float(next(Path(__file__).parent.glob('s*')).read_text())", code__sf_txt="VALUE"
    ),
    "file that a helper remembers": own(
        "helper.k()",
        "import helper",
        code__helper_py="import functools\n@functools.cache\ndef k():\n"
        "    with open(__file__.replace('.py', '.txt')) as f:\n        return float(f.read())",
        code__helper_txt="VALUE",
    ),
    "file that the trial never reaches": own(
        "float(Path('sf.txt').read_text())",
        inside="assert (branch(e, 'MissingET.MET') == e.met.pt).to_numpy().all()",
        sf_txt="VALUE",
    ),
    "file that Python does not open": own(
        "float(subprocess.check_output(['cat', 's' + 'f'.lower()]))",
        "import subprocess",
        sf="VALUE",
    ),
}


@pytest.mark.parametrize("name", SOURCES)
def test_the_cache_sees_a_change_and_nothing_else(run, name):
    for value in (2.0, 3.0, 2.0):
        write(SOURCES[name], value)
        assert factor(run(load_definition("code/a.py"))) == pytest.approx(value)
    assert len(list(Path("results/cache").glob("select-*"))) == 2


@pytest.mark.parametrize("name", [name for name in SOURCES if "file" not in name or "top" in name])
def test_the_code_runs_where_none_of_its_files_are(run, monkeypatch, tmp_path, name):
    write(SOURCES[name], 2.0)
    shipped = run(load_definition("code/a.py")).recipe.selection_settings.added
    Path("code").rename("gone")
    monkeypatch.chdir(tmp_path / "gone")
    importing.forget_imported()
    shipping._originals.clear()
    shipping._opened.cache_clear()
    assert shipped.holds_here()
    assert shipped.open()[0].nominal(None) == 2.0


def test_a_worker_without_the_same_file_hands_its_job_back(run, monkeypatch, tmp_path):
    write(SOURCES["file inside"], 2.0)
    settings = run(load_definition("code/a.py")).recipe.selection_settings
    job = Inspect(InputFile("root://host/file.root", None, False, settings, None))
    assert job.can_run_here()
    monkeypatch.chdir(tmp_path / "code")
    assert not job.can_run_here()
    np.savez("sf.npz", k=[3.0])
    assert not job.can_run_here()


@pytest.mark.slow
def test_workers_get_the_same(run):
    write(SOURCES["file that a helper remembers"], 2.0)
    assert factor(run(load_definition("code/a.py"), "futures")) == pytest.approx(2.0)


def test_one_analysis_follows_a_file_and_the_environment_between_its_calls(run, monkeypatch):
    write(own("float(Path('sf.txt').read_text()) * int(os.environ['SF'])", sf_txt="VALUE"), 2.0)
    monkeypatch.setenv("SF", "1")
    analysis = run(load_definition("code/a.py"))
    assert factor(analysis) == pytest.approx(2)
    Path("sf.txt").write_text("3.0")
    assert factor(analysis) == pytest.approx(3)
    monkeypatch.setenv("SF", "2")
    assert factor(analysis) == pytest.approx(6)


def test_a_file_that_the_cache_cannot_foresee_is_refused(run):
    name = "f'{int(branch(e, \"Jet.BTag\")[0, 0] >= 0)}.txt'"
    write(own(f"float(Path({name}).read_text())", inside="assert len(e) < 1000"), 0)
    Path("1.txt").write_text("2")
    with pytest.raises(DefinitionError, match=r"Weight 'w': it reads 1.txt, whose name"):
        run(load_definition("code/a.py")).select()


def test_a_function_may_keep_a_log(run):
    write(own("2.0", inside="with open('log.txt', 'a') as log: log.write('x')"), 0)
    for _ in range(2):
        assert factor(run(load_definition("code/a.py"))) == pytest.approx(2)
    assert len(list(Path("results/cache").glob("select-*"))) == 1


def test_a_classifiers_key_follows_the_file_that_it_reads(tmp_path, monkeypatch):
    class Own(Classifier):
        def fit(self, events):
            return {"k": np.loadtxt("options.txt")}

    monkeypatch.chdir(tmp_path)
    keys = []
    for text in ("1", "2", "1"):
        Path("options.txt").write_text(text)
        keys.append(RunRecipe.of(load_config(), [Own()]).classifier_key)
    assert keys[0] == keys[2] != keys[1]


class Fragile:
    """It can be packed, but not unpacked."""

    def __reduce__(self):
        return int, ("no number",)

    def __call__(self, events):
        return 1.0


@pytest.mark.parametrize(
    ("item", "cuts", "cause"),
    [
        (Feature("x", lambda e: e.b3.pt), {"x": {"above": 1}}, "line .*no field named 'b3'"),
        (Cut("x", lambda e: sys.exit(0)), {}, "line .*SystemExit"),
        (Weight("x", lambda e: np.load("none.npz")), {}, "line .*FileNotFoundError"),
        (Weight("x", Fragile()), {}, "cannot be unpacked on a worker: ValueError"),
    ],
    ids=["feature", "exit", "file", "unpacking"],
)
def test_an_error_in_the_users_code_is_not_a_bad_file(run, item, cuts, cause):
    with pytest.raises(DefinitionError, match=cause):
        run([item], cuts=cuts, input={"skip_bad_files": True}).select()


def test_what_a_worker_cannot_unpack_is_not_a_bad_file():
    with pytest.raises(DefinitionError, match="No module named 'only_here'"):
        Shipped(b"conly_here\nf\n.").open()


AXIS = hist.axis.Regular(4, 0, 4)
OF_MANY = {
    "mean": Weight("a", lambda e: e.bb.pt / ak.mean(e.bb.pt)),
    "count": Weight("a", up=lambda e: 1 / len(e)),
    "median": Cut("a", lambda e: e.met.pt > np.median(e.met.pt.to_numpy())),
    "also": Cut("a", lambda e: e.met.pt, above=0, also=lambda e: e.b1.pt < ak.max(e.b1.pt)),
    "clip": Feature("a", lambda e: np.minimum(e.bb.pt, np.quantile(e.bb.pt.to_numpy(), 0.999))),
    "rank": Weight("a", lambda e: e.bb.pt / ak.sort(e.bb.pt)[min(len(e) - 1, 50)]),
    "place": Region("a", lambda e: np.arange(len(e)) % 2 == 0),
    "sorted": Histogram("a", lambda e: ak.sort(e.met.pt), AXIS),
    "lists": Histogram("a", lambda e: e.jets.pt / ak.std(e.jets.pt), AXIS),
    "chance": Shift("a", up=lambda e: {"met": e.met * np.random.default_rng(1).random(len(e))}),
    "shift": Shift("a", down=lambda e: {"jets": e.jets * (e.jets.pt / ak.mean(e.jets.pt))}),
    "branch": Weight("a", lambda e: (w := branch(e, "Event.Weight")) / ak.mean(w)),
}


@pytest.mark.parametrize("name", OF_MANY)
def test_a_function_of_several_events_is_refused_by_name(name):
    item = OF_MANY[name]
    cause = f"line {item.origin[1]}: {item}: .*(depends on the other events|one value for all)"
    with pytest.raises(DefinitionError, match=cause):
        RunRecipe.of(load_config(), [item])
    with pytest.raises(DefinitionError, match=cause):
        process(EVENTS, definition=[item], features=("a",) * isinstance(item, Feature))


def test_functions_of_one_event_pass_however_they_round_or_fail_on_parts():
    matrix = np.random.default_rng(0).normal(size=(4, 300)).astype(np.float32)

    def network(e):
        inputs = np.column_stack([e.b1.pt, e.b2.pt, e.l1.pt, e.met.pt])
        inputs = ak.to_numpy(inputs).astype(np.float32)
        return np.tanh(inputs @ matrix / 100).mean(axis=1).squeeze()

    def in_place(e):
        e["jets"] = e.jets * np.exp(0.1 * noise(e.jets))
        return {"jets": e.jets}

    definition = [
        Cut("a", network, above=-2),
        Shift("b", up=in_place),
        Histogram("c", lambda e: ak.firsts(e.photons.pt) + 0 * e.met.pt[5], AXIS),
    ]
    RunRecipe.of(load_config(), definition)
    counts = process(EVENTS, definition=definition)["histograms"]["cutflow_unweighted"]
    assert counts["a"].value == counts["m_bb"].value > 0


def test_a_classifier_that_ranks_its_events_is_refused(tmp_path, fileset):
    class Ranks(Classifier):
        features = ("met",)

        def fit(self, events):
            return {"nothing": 0}

        def score(self, fitted, events):
            return events.features[:, 0].argsort().argsort() / len(events)

    where = {"fileset": fileset, "output": tmp_path, "executor": Executor("iterative")}
    with pytest.raises(AnalysisError, match="Ranks: its value for an event depends on the other"):
        Analysis(definition=[Ranks()], **where).score()
