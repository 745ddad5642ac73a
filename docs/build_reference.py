"""Write reference.md from the docstrings of the public names: `make docs`."""

import inspect
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any

import mrjax as mr

PAGE = Path(__file__).with_name("reference.md")

# A name falls under the longest of these that its module starts with.
SECTIONS = {
    "core": "Data, estimates and batches",
    "analysis": "Analyses",
    "estimators": "Estimators",
    "estimators.bayesian": "Bayesian estimators",
    "estimators.cause": "CAUSE",
    "estimators.lhc": "LHC-MR",
    "estimators.own": "Your own estimators",
    "estimators.direction": "Causal direction",
    "estimators.region": "Gene regions",
    "estimators.multivariable": "Several exposures",
    "estimators.individual": "Individual-level data",
    "diagnostics": "Diagnostics",
    "simulate": "Simulation designs",
    "gwas": "GWAS files",
    "report": "Plots and reports",
}

INTRODUCTION = """# Reference

Every public function and class, after `import mrjax as mr`. An estimator's entry gives its
equation, its assumptions and its paper; bx, sx and by, sy are a SNP's effects on the exposure and
the outcome, with their standard errors. `make docs` writes this page from the docstrings.
"""


def public(module: ModuleType = mr, prefix: str = "mr") -> Iterator[tuple[str, Any]]:
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public(value, f"{prefix}.{name}")
        elif callable(value):
            yield f"{prefix}.{name}", value


def section(entry: tuple[str, Any]) -> int:
    fitting = [start for start in SECTIONS if entry[1].__module__.startswith(f"mrjax.{start}")]
    return list(SECTIONS).index(max(fitting, key=len))


def call(name: str, function: Any) -> str:
    """The signature without its annotations."""
    kept = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in kept])}"


def members(kind: type) -> dict[str, Any]:
    """A class's own, and those of its bases in mrjax that have no entry."""
    bases = [base for base in kind.__bases__ if base.__module__.startswith("mrjax.")]
    unlisted = [base for base in bases if base.__name__ not in mr.__all__]
    return {name: member for own in (*unlisted, kind) for name, member in vars(own).items()}


def describe(name: str, value: Any) -> Iterator[str]:
    yield f"### {name}"
    if not inspect.isclass(value):
        yield f"`{call(name, value)}`"
    yield inspect.cleandoc(value.__doc__)
    for attribute, member in members(value).items() if inspect.isclass(value) else ():
        member = getattr(member, "__func__", member)
        is_method = inspect.isfunction(member)
        if attribute[0] != "_" and (is_method or isinstance(member, property)) and member.__doc__:
            summary = " ".join(member.__doc__.split())
            shown = call(attribute, getattr(value, attribute)) if is_method else attribute
            yield f"- `.{shown}`: {summary}"


def page() -> str:
    entries = sorted(public(), key=lambda entry: (section(entry), entry[0].lower()))
    blocks = [INTRODUCTION.strip()]
    for place, group in groupby(entries, section):
        blocks.append(f"## {list(SECTIONS.values())[place]}")
        blocks += [block for entry in group for block in describe(*entry)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
