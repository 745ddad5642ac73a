"""The options of every command that reads the GWAS of two traits, declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mrjax as mr
from mrjax.cli import files
from mrjax.gwas.instruments import Rules


@dataclass(frozen=True, kw_only=True)
class Pair:
    """How to read, harmonise and name the two GWAS."""

    action: files.Action = Rules.action
    n: files.BothSizes = None
    exposure_n: files.ExposureSize = None
    outcome_n: files.OutcomeSize = None
    exposure_columns: files.Columns = None
    outcome_columns: files.Columns = None
    exposure_trait: files.Trait = None
    outcome_trait: files.Trait = None
    exposure_name: files.Name = None
    outcome_name: files.Name = None

    def size(self, role: str) -> float | None:
        own: float | None = getattr(self, f"{role}_n")
        return self.n if own is None else own

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that every study of two traits takes."""
        return {name: getattr(self, name) for name in ("action", "exposure_name", "outcome_name")}

    def open(self, role: str, path: Path) -> mr.Gwas:
        columns, trait = (getattr(self, f"{role}_{name}") for name in ("columns", "trait"))
        return files.open_gwas(role, path, columns, self.size(role), trait)


def with_pair(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Pair` in place of the command's keyword `pair`."""
    own, fields = (inspect.signature(one).parameters for one in (command, Pair))

    @functools.wraps(command)
    def gathering(**options: Any) -> None:
        pair = Pair(**{name: options.pop(name) for name in fields})
        command(pair=pair, **options)

    shown = [one for name in own for one in (fields.values() if name == "pair" else [own[name]])]
    vars(gathering)["__signature__"] = inspect.Signature(shown)
    return gathering
