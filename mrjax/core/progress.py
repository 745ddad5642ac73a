"""Progress bars for terminals and notebooks."""

import sys
import warnings
from typing import Any


def progress_bar(total: int, unit: str, show: bool | None = None, **options: Any) -> Any:
    """A tqdm bar, which by default shows in a terminal or a notebook, and not in a log."""
    with warnings.catch_warnings(action="ignore"):  # without ipywidgets it is text, which serves
        from tqdm.auto import tqdm

    if show is None:
        show = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(total=total, unit=unit, disable=not show, **options)
