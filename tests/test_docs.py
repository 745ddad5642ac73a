"""The manual's examples run as written, and its names, links and reference are current."""

import re
from operator import attrgetter
from pathlib import Path

import pytest

import mrjax as mr
from docs import build_reference

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page, text in sorted(PAGES.items())
    if (blocks := re.findall(r"```python\n(.*?)```", text, re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_and_print_no_failure(page, capsys):
    exec(compile(EXAMPLES[page], page, "exec"), {})

    assert "nan" not in capsys.readouterr().out.lower()


def test_the_reference_is_current():
    assert PAGES[build_reference.PAGE] == build_reference.page(), "run `make docs`"


def test_every_name_exists():
    names = set(re.findall(r"`mr\.([\w.]*\w)", "\n".join(PAGES.values())))
    of_r = {name for name in names if name.startswith("raps.")}  # the package mr.raps

    assert all(attrgetter(name)(mr) is not None for name in names - of_r)


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}

            assert target.exists() and anchor in anchors | {""}, (page.name, file, anchor)


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[ROOT / "README.md"] for page in [*PAGES][1:])
