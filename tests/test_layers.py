"""Imports follow the layers of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["core", "estimators", "diagnostics", "simulate", "gwas", "analysis", "report", "cli"]


def imports(folder):
    """(file, the parts of a dotted name) for every import under `folder`, at any depth of code."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                for alias in node.names:
                    yield str(path.relative_to(ROOT)), ".".join([*start, alias.name]).split(".")


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("mrjax/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_only_from_those_above_it(layer):
    allowed = [[name] for name in LAYERS[: LAYERS.index(layer) + 1]]
    ours = [(file, name) for file, name in imports(f"mrjax/{layer}") if name[0] == "mrjax"]

    assert [(file, name) for file, name in ours if name[1:2] not in allowed] == []


def test_reading_and_harmonising_use_no_jax():
    assert [file for file, name in imports("mrjax/gwas") if name[0] == "jax"] == []


def test_experiments_use_only_the_public_names():
    import mrjax

    public = [[], *([name] for name in mrjax.__all__)]
    ours = [(file, name) for file, name in imports("experiments") if name[0] == "mrjax"]

    assert [(file, name) for file, name in ours if name[1:2] not in public] == []
