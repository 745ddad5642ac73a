"""Writing a study to a folder."""

import csv
import json
import math
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mrjax.analysis.study import Study
from mrjax.core.checks import InputError

OUTPUTS = ("results.csv", "variants.csv", "report.html", "run.json")

_FORMULA = re.compile(r"^(\s*[=+\-@][\s\S])")


def save_study(study: Study, folder: str | os.PathLike[str]) -> Path:
    """Write results.csv, variants.csv, report.html and run.json, and return the report's path.

    Earlier files are replaced only once all four new ones are complete.
    """
    from mrjax.report.page import render_report  # keeps jinja2 out of `import mrjax`

    record = study.record | {
        "results": study.results.to_dict("records"),
        "sensitivity": {way: one and one.record() for way, one in study.sensitivity.items()},
    }
    contents = (study.results, study.variants, render_report(study), record)
    return write_outputs(dict(zip(OUTPUTS, contents, strict=True)), folder, study.files)


def write_outputs(
    contents: dict[str, Any], folder: str | os.PathLike[str], inputs: tuple[Path, ...]
) -> Path:
    """Write tables as CSV, dictionaries as JSON and text as it is; returns the report's path."""
    folder = Path(folder).expanduser()
    check_folder(folder, inputs, tuple(contents))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".mrjax-", dir=folder) as drafts:
            for name, content in contents.items():
                Path(drafts, name).write_bytes(_as_text(content).encode(errors="replace"))
            for name in contents:
                Path(drafts, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"{folder}: cannot write the results: {error.strerror}.") from None
    return folder / "report.html"


def check_folder(
    folder: Path, inputs: tuple[Path, ...] = (), outputs: tuple[str, ...] = OUTPUTS
) -> None:
    """Refuse a folder that cannot take the outputs, or where they would replace an input."""
    nearest = next(
        place for place in (folder, *folder.absolute().parents) if os.path.lexists(place)
    )
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not a folder that can be written to. Choose another --out.")
    for target in (folder / name for name in outputs):
        if target.is_dir():
            raise InputError(f"{target} is a folder, where a file must go. Choose another --out.")
        if target.exists() and any(path.exists() and path.samefile(target) for path in inputs):
            raise InputError(f"{target} is an input and would be replaced. Choose another --out.")


def _as_text(content: str | dict[str, Any] | pd.DataFrame) -> str:
    if isinstance(content, dict):
        return json.dumps(_plain(content), indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    return content if isinstance(content, str) else as_csv(content)


def as_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    table = table.rename(columns=lambda name: _FORMULA.sub(r"'\1", str(name)))
    text = {
        str(name): cells.astype("string").str.replace(_FORMULA.pattern, r"'\1", regex=True)
        for name, cells in table.items()
        if cells.dtype.kind not in "fiub"
    }
    return table.assign(**text).to_csv(
        index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )


def _plain(value: Any) -> Any:
    """JSON has no NaN, and no NumPy types."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
