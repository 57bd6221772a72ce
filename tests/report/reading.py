"""Read the page back as a browser would."""

from collections import defaultdict
from html.parser import HTMLParser

from hh_analysis.report.page import render


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.tables = set(), [], defaultdict(list)
        self._pieces, self._figure, self._row = [], None, None
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "figure":
            self._figure = attributes["id"].removeprefix("table-")
        elif tag == "tr":
            self._row = []
            self.tables[self._figure].append(self._row)
        elif tag in ("td", "th"):
            self._row.append("")

    def handle_endtag(self, tag):
        if tag == "tr":
            self._row = None

    def handle_data(self, data):
        self._pieces.append(data)
        if self._row:
            self._row[-1] += data


def page_of(results):
    """With blank pictures, which take the time."""
    names = "event_graph training_loss overtraining score_fractions roc significance_vs_score"
    scans = "score_distribution cls ranking discovery limit_vs_luminosity limit_vs_kappa"
    scans += " likelihood_mu likelihood_kappa kappa_plane pulls correlations postfit_1"
    variables = list(results.distributions)
    yields = [f"yields_{category.name}" for category in results.inference.categories]
    return Page(
        render(results, dict.fromkeys([*names.split(), *scans.split(), *variables, *yields], b""))
    )
