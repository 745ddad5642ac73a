"""The manual's examples run as written, and its names, links and reference are current."""

import ast
import inspect
import re
import shlex
from operator import attrgetter
from pathlib import Path

import pytest
import typer.main

import mrjax as mr
from docs import build_reference
from mrjax.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def blocks(language):
    """The fenced code of each page that has some in this language."""
    return {
        page.name: "\n".join(found)
        for page, text in sorted(PAGES.items())
        if (found := re.findall(rf"```(?:{language})\n(.*?)```", text, re.DOTALL))
    }


EXAMPLES = blocks("python")


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_and_print_no_failure(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[page], page, "exec"), {})

    assert "nan" not in capsys.readouterr().out.lower()


@pytest.mark.parametrize(("page", "code"), blocks("py").items(), ids=blocks("py"))
def test_examples_too_heavy_to_run_fit_the_signatures(page, code):
    calls = [node for node in ast.walk(ast.parse(code, page)) if isinstance(node, ast.Call)]
    ours = [call for call in calls if ast.unparse(call.func).startswith("mr.")]

    assert ours
    for call in ours:
        function = attrgetter(ast.unparse(call.func).removeprefix("mr."))(mr)
        inspect.signature(function).bind(*call.args, **{one.arg: one for one in call.keywords})


def test_the_commands_in_the_manual_and_the_help_parse():
    commands = typer.main.get_command(app).commands
    lines = [*blocks("sh|console").values(), *(one.epilog for one in commands.values())]
    examples = re.findall(r"^(?:Example: )?mrjax (\w+)(.*(?:\n +.*)*)", "\n".join(lines), re.M)

    assert len(examples) > 2 * len(commands)
    for name, words in examples:
        command = commands[name]
        known = {flag for one in command.params for flag in [*one.opts, *one.secondary_opts]}
        assert set(re.findall(r"--[\w-]+", words)) <= known, (name, words)
        if "[" not in words:  # a synopsis has no real values
            command.make_context(name, shlex.split(words, comments=True))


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
