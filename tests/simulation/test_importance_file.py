import json

import pytest

from hh_analysis.simulation.errors import SimulationError
from hh_analysis.simulation.importance import FEATURES, load_importance


def stored(path, version, stages):
    layers = [[{"weights": [[0.0]] * FEATURES, "biases": [-stage]}] for stage in range(stages)]
    path.write_text(json.dumps({"format": version, "stages": layers}))
    return path


def test_an_importance_of_four_stages_lends_its_first_to_the_first_emission(tmp_path):
    importance = load_importance(stored(tmp_path / "old.json", 1, 4))
    assert [layers[0].biases[0] for layers in importance.stages] == [0, 0, -1, -2, -3]


@pytest.mark.parametrize(("version", "stages"), [(1, 5), (1, 0), (2, 4), (3, 5)])
def test_other_formats_and_numbers_of_stages_are_refused(tmp_path, version, stages):
    with pytest.raises(SimulationError, match=r"bad\.json is not an importance"):
        load_importance(stored(tmp_path / "bad.json", version, stages))
