"""Limits of size and nesting."""

import pytest

from hh_analysis.common.documents import MAX_DEPTH
from hh_analysis.stats.engine.documents import MAX_MEGABYTES
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.limits import upper_limit, workspace_limit
from tests.stats.workspaces import counting, modifier, write

SIMPLE = counting([5], [50], [53])


@pytest.fixture(params=["workspace", "patch"])
def paths(request, tmp_path):
    """The arguments of `workspace_limit`, of which the last is still to be written."""
    before = [write(tmp_path / "good.json", SIMPLE)] if request.param == "patch" else []
    return [*before, tmp_path / "bad.json"]


def test_a_large_file_is_refused(paths):
    with paths[-1].open("wb") as file:
        file.truncate(MAX_MEGABYTES * 2**20 + 1)
    with pytest.raises(StatsError, match=rf"bad\.json is larger .* {MAX_MEGABYTES} MB"):
        workspace_limit(*paths, cl=0.95)


@pytest.mark.parametrize("levels", [MAX_DEPTH + 1, 100_000])
def test_a_deep_file_is_refused(paths, levels):
    paths[-1].write_text("[" * levels + "]" * levels)
    with pytest.raises(StatsError, match=rf"bad\.json is nested deeper .* {MAX_DEPTH} levels"):
        workspace_limit(*paths, cl=0.95)


DOUBLING = [{"op": "copy", "from": "/channels", "path": "/channels/-"}] * 99
DEEPENING = [{"op": "add", "path": "/channels" + "/0" * n, "value": []} for n in range(1, 99)]


@pytest.mark.parametrize(("patch", "cause"), [(DOUBLING, "copies more"), (DEEPENING, "deeper")])
def test_a_patch_cannot_grow_a_workspace_without_end(tmp_path, patch, cause):
    paths = write(tmp_path / "good.json", SIMPLE), write(tmp_path / "bad.json", patch)
    with pytest.raises(StatsError, match=rf"bad\.json.*{cause}"):
        workspace_limit(*paths, cl=0.95)


def test_a_small_file_cannot_describe_a_huge_model():
    ones = [1] * 12_000
    spec = counting(ones, ones, ones, modifier("free", "shapefactor"))
    for part in "channels", "observations":
        spec[part].append(spec[part][0] | {"name": "cr"})
    with pytest.raises(StatsError, match=r"24000 bins.*larger than the limit"):
        upper_limit(spec, cl=0.95)


def test_a_small_file_cannot_describe_countless_parameters():
    ones = [1] * 1500
    spec = counting(ones, ones, ones, *(modifier(f"f{n}", "shapefactor") for n in range(1500)))
    with pytest.raises(StatsError, match=r"2,250,000 factors .* more than the limit"):
        upper_limit(spec, cl=0.95)
