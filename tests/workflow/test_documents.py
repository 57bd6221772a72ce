"""The limit on nesting, for each kind of document that a command reads."""

import json
import tomllib
import tracemalloc

import pytest

from hh_analysis import AnalysisError
from hh_analysis.common.documents import MAX_DEPTH, read_document

NESTED = {
    "dotted key": (tomllib.loads, lambda n: "a" + ".a" * (n - 1) + " = 1"),
    "quoted key": (tomllib.loads, lambda n: "a" + " . 'a.b'" * (n - 1) + " = 1"),
    "table": (tomllib.loads, lambda n: "[a" + '."#"' * (n - 2) + "]"),
    "inline table": (tomllib.loads, lambda n: "a = " + "{a = " * (n - 1) + "1" + "}" * (n - 1)),
    "list": (json.loads, lambda n: "[" * n + "]" * n),
    "object": (json.loads, lambda n: '{"a":' * n + "1" + "}" * n),
}


@pytest.mark.parametrize("kind", NESTED)
def test_the_limit_is_exact_and_far_past_it_little_memory_is_used(tmp_path, kind):
    (parse, text), path = NESTED[kind], tmp_path / "document"
    path.write_text(text(MAX_DEPTH))
    assert read_document(path, parse, 1) == parse(text(MAX_DEPTH))
    for depth in (MAX_DEPTH + 1, 40_000):
        path.write_text(text(depth))
        tracemalloc.start()
        with pytest.raises(AnalysisError, match="document: it is nested more than 32 levels"):
            read_document(path, parse, 1)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 20e6


def test_dots_in_text_comments_and_numbers_are_not_nesting(tmp_path):
    dots = "a." * 99
    text = f'# {dots}\nb = \'{dots}\'\nc = """\n"{dots}"""\nd = {[0.5] * 99}'
    (tmp_path / "document").write_text(text)
    assert read_document(tmp_path / "document", tomllib.loads, 1) == tomllib.loads(text)


@pytest.mark.parametrize(
    "command",
    [
        "--config deep.toml",
        "--fileset deep.json",
        "limit --workspace deep.json",
        "limit --workspace w.json --patch deep.json",
        "simulate --process deep.toml",
    ],
)
def test_every_command_refuses_a_deep_document(main, tmp_path, command):
    (tmp_path / "deep.toml").write_text(NESTED["dotted key"][1](2000))
    (tmp_path / "deep.json").write_text(NESTED["object"][1](2000))
    (tmp_path / "w.json").write_text('{"channels": []}')
    status, printed = main(*command.split())
    assert status == 1
    assert "deep." in printed
    assert "32 levels" in printed
