"""The Markdown report, as a Markdown parser reads it."""

import re

import pytest
from benchbook.kernels.problems import Gemm
from benchbook.workflow.records.annotations import Tag
from benchbook.workflow.records.store import Store
from logs import invoke
from making import make_version
from markdown_it import MarkdownIt

NAMES = [
    "a|b",
    "`x` ``y``",
    "</details><img src=x>",
    "@team #12 :tada: www.example.invalid",
    "**[a](b)**\n# c",
]


def add(code, size, seconds, name="product", **changes):
    times = [seconds * each for each in (1, 1.001, 0.999)] if seconds else ()
    return Store().add(make_version(code, times, problem=Gemm(size, 8, 8), workload=name).changed(**changes))


def report(old, new, status, label="new", note=None):
    for name, records in (("old", old), (label, new)):
        Store().annotate(Tag(name=name, origin="mine", note=note, records=[each.id for each in records]))
    return invoke("compare", "old", label, "--stored", "--markdown", status=status).out


def test_what_moved_comes_first_and_the_rest_is_folded():
    old = [add(1, size, 1, f"w{size}") for size in range(1, 6)]
    new = [add(2, size, seconds, f"w{size}") for size, seconds in enumerate([1, 0.5, 1.2, 2], 1)]
    top, same, lone, _ = report(old, new, 3).split("<details>")
    assert top.startswith("### Benchmarks: slower") and "2 slower, 1 faster, 1 same" in top
    assert re.findall(r"`(w\d), mine`.*? \| ([-+][\d.]+%) \|", top) == [
        ("w4", "+100.0%"),
        ("w3", "+20.0%"),
        ("w2", "-50.0%"),
    ]
    assert re.search(r"\+19\.\d% to \+2\d\.\d%", top) and "over 4 cells is 1.047" in top
    assert "w1" in same and "Only in `old`: `w5" in lone


@pytest.mark.parametrize("name", NAMES)
def test_users_words_stay_text(name):
    old = [add(1, 1, 1, name), add(1, 2, 1, name), add(1, 3, 1, name)]
    new = [add(2, 1, 1, name), add(2, 2, None, name, reason=name)]
    text = report(old, new, 5, label=name.replace("\n", " "), note=name)
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [each for token in tokens for each in token.children or ()]
    assert {each.type for each in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert sum(name.replace("\n", " ") in each.content for each in inline if each.type == "code_inline") == 9
    assert not any(name[:3] in each.content for each in inline if each.type == "text")
    assert all(
        re.fullmatch(r"(<details><summary>[\w ]+</summary>|</details>)\s*", each.content)
        for each in tokens
        if each.type == "html_block"
    )


def test_two_records_get_the_report_too_and_only_one_form_is_printed():
    old, new = add(1, 1, 1), add(2, 1, 2)
    assert "**slower**" in invoke("compare", old.id, new.id, "--markdown", status=3).out
    assert "only one" in invoke("replay", old.id, "--markdown", "--json", status=2).err
