import math
import subprocess
import sys

import pytest
from pydantic import TypeAdapter

from hh_analysis.stats.settings import BinningRule, StatsSettings, Uncertainties


@pytest.mark.parametrize("value", [math.nan, math.inf, -1])
@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (StatsSettings, "luminosity_fb beta cl signal_efficiency inject toys seed"),
        (StatsSettings, "signal_events"),
        (BinningRule, "min_background_events max_mc_error max_bins_above max_bins_below"),
        (Uncertainties, "default_cross_section luminosity signal_theory"),
    ],
)
def test_bad_numbers_are_refused_by_name(kind, names, value):
    for name in names.split():
        with pytest.raises(ValueError, match=name):
            kind(**{name: value})


def test_injection_and_unblinding_exclude_each_other():
    with pytest.raises(ValueError, match="unblind"):
        StatsSettings(inject=0, unblind=True)


def test_the_working_point_is_set_in_one_way_only():
    with pytest.raises(ValueError, match="give only one"):
        StatsSettings(signal_efficiency=0.5, signal_events=20)


def test_changing_one_cross_section_keeps_the_others():
    config = {"uncertainties": {"cross_sections": {"tw": 0.05}}}
    sizes = TypeAdapter(StatsSettings).validate_python(config).uncertainties.cross_sections
    assert sizes == Uncertainties().cross_sections | {"tw": 0.05}


def test_settings_and_errors_import_nothing_heavy(pytestconfig):
    code = "import sys, hh_analysis.stats.settings; print('numpy' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath)
    assert output.strip() == b"False"
