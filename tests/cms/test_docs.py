"""The page on NanoAOD."""

import re
from pathlib import Path

from hh_analysis import load_config
from hh_analysis.processors.cms.campaigns import built_in, campaign_of

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "nanoaod.md").read_text()


def test_the_page_has_the_built_in_working_points_and_configs_that_load(tmp_path):
    for name in built_in():
        (row,) = re.findall(rf"(?m)^\| `{name}` \|.*", PAGE)
        campaign = campaign_of(name, {})
        shown = {(tagger, float(x)) for tagger, x in re.findall(r"`(\w+)` > ([\d.]+)", row)}
        versions = filter(None, (campaign.objects, campaign.objects_v15))
        assert shown == {(each.b_tagger, each.b_tag_min) for each in versions}
    for example in re.findall(r"(?s)```toml\n(.*?)```", PAGE):
        (tmp_path / "c.toml").write_text(example)
        assert load_config(tmp_path / "c.toml").campaigns
