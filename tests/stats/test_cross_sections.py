"""Which cross section a hypothesis' limit in fb refers to."""

from dataclasses import replace

import pytest

from hh_analysis.models.result import Scores
from hh_analysis.stats.hypotheses import hypothesis_limits
from hh_analysis.stats.settings import StatsSettings
from tests.stats.synthetic import paper_like


@pytest.mark.parametrize(
    ("stated", "xsec_fb"),
    [
        pytest.param([("x", 2.0, None), ("x", 1.0, None)], 3, id="as simulated"),
        pytest.param([("x", 2.0, 60.0), ("x", 1.0, 40.0)], 100, id="slices before decays"),
        pytest.param([("ww", 2.0, 100.0), ("zz", 1.0, 100.0)], 100, id="two decays"),
        pytest.param([("ggf", 2.0, 100.0), ("vbf", 1.0, 5.0)], 105, id="two productions"),
        pytest.param([("ww", 2.0, 100.0), ("zz", 1.0, None)], 3, id="one total unknown"),
    ],
)
def test_the_limit_in_fb_is_on_the_production(stated, xsec_fb):
    signal, background = paper_like(500, processes=["tt"], varied=False).datasets
    signals = [
        replace(signal, name=str(n), process=process, xsec_fb=own, full_xsec_fb=full)
        for n, (process, own, full) in enumerate(stated)
    ]
    (point,) = hypothesis_limits(Scores((*signals, background)), StatsSettings()).points
    assert point.limit_fb.expected[2] == pytest.approx(xsec_fb * point.limit.expected[2])
