"""Each notebook runs from top to bottom, and no fit in it fails: `make notebooks`."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*.ipynb")), ids=lambda p: p.stem
)
def test_notebook(path, monkeypatch):
    monkeypatch.setenv("MRJAX_QUICK", "1")
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # it is nearly all compilation
    notebook = NotebookClient(nbformat.read(path, as_version=4), timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = " ".join(output.get("data", {}).get("text/plain", "") for output in outputs)

    assert any("text/html" in output.get("data", {}) for output in outputs)
    assert "nan" not in shown.lower().replace("=", " ").split()
