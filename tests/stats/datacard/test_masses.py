"""Which cards belong to which mass."""

from pathlib import Path

import pytest

from hh_analysis.stats.engine.datacard.masses import files_by_mass
from hh_analysis.stats.errors import StatsError
from tests.stats.datacard.cards import COUNTING


@pytest.fixture
def sort(tmp_path, monkeypatch):
    """Each card has one channel, which is named by the first letter of its file."""
    monkeypatch.chdir(tmp_path)

    def sorted_names(names, masses=()):
        paths = list(map(Path, names.split()))
        for path in paths:
            path.parent.mkdir(exist_ok=True)
            path.write_text(COUNTING.replace("sr", path.name[0]))
        found = files_by_mass(paths, masses)
        return found and {mass: " ".join(map(str, own)) for mass, own in found.items()}

    return sorted_names


@pytest.mark.parametrize(
    ("names", "masses", "expected"),
    [
        ("a.txt b.txt", (), None),
        ("a2016.txt b2017.txt", (), None),
        ("a.txt", (125,), None),
        ("a.txt b.txt", (300, 200), {200: "a.txt b.txt", 300: "a.txt b.txt"}),
        ("a18_1000.txt a18_125p5.txt", (), {125.5: "a18_125p5.txt", 1000: "a18_1000.txt"}),
        (
            "2/a.txt 2/b.txt 3/a.txt 3/b.txt c.txt",
            (),
            {2: "2/a.txt 2/b.txt c.txt", 3: "3/a.txt 3/b.txt c.txt"},
        ),
        ("a1000.txt a200.txt", (200, 1000), {200: "a200.txt", 1000: "a1000.txt"}),
        ("a200.txt b300.txt", (200, 300), {200: "a200.txt", 300: "b300.txt"}),
        ("a_heavy.txt a_light.txt", (900, 300), {300: "a_light.txt", 900: "a_heavy.txt"}),
    ],
)
def test_cards_are_sorted_by_mass(sort, names, masses, expected):
    assert sort(names, masses) == expected


@pytest.mark.parametrize(
    ("names", "masses", "cause"),
    [
        ("a_heavy.txt a_light.txt", (), "one --mass for each"),
        ("a1_200.txt a2_300.txt", (), "one --mass for each"),
        ("ax.txt ay.txt az.txt", (1, 2), "3 datacards .* but 2 masses"),
        ("a.txt", (1, 1), "twice"),
    ],
)
def test_masses_are_never_guessed(sort, names, masses, cause):
    with pytest.raises(StatsError, match=cause):
        sort(names, masses)
