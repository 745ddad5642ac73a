"""Power and sample size, by simulation."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import numpy as np
import pandas as pd

from mrjax.analysis.fit import Choice, Choices
from mrjax.analysis.simulation import cells, simulation_study
from mrjax.core.checks import InputError
from mrjax.core.display import Tabular
from mrjax.core.options import Between, Count, Level, checked
from mrjax.core.progress import progress_bar

Direction = Literal["forward", "reverse"]

_LIMITS = 100.0, 1e9
_LIMITS_FOR_COHORTS = 100.0, 1e6  # where every person is simulated
_RUNG = 4
_PRECISION = 0.003  # in log n
_SPAN = 1.25  # the slope of the power curve is taken from n/_SPAN to n·_SPAN
_KEPT = ["coverage", "coverage_mcse", "failure_rate", "failure_rate_mcse"]


def power(
    designs: Choices,
    methods: Choices,
    grid: Mapping[str, Any] | None = None,
    replicates: int = 2000,
    seed: int = 0,
    *,
    level: float = 0.05,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The share of replicates in which each method finds an effect at `level`, and its `_mcse`.

    The arguments are those of `simulation_study`. A failed fit finds nothing. Where `truth` is 0
    the power is the type I error. A biased method can have high power for the wrong reason, which
    shows as low `coverage`.
    """
    table = simulation_study(
        designs, methods, grid, replicates, seed, level=level, progress=progress
    )
    share = table["rejection_rate"].fillna(0) * (1 - table["failure_rate"])
    error = np.sqrt(share * (1 - share) / table["replicates"])
    labels = table.loc[:, :"replicates"].assign(truth=table["truth"])
    return pd.concat([labels.assign(power=share, power_mcse=error), table[_KEPT]], axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class SampleSize(Tabular):
    """The outcome of `sample_size`. `n` is None if the power cannot be reached."""

    n: int | None
    n_mcse: float  # infinite where the curve is flat, and NaN if there is no crossing
    power: float  # the target
    level: float
    vary: tuple[str, ...]
    curve: pd.DataFrame  # the rows of `power` for each n that was tried, in rising order

    def to_frame(self) -> pd.DataFrame:
        """A copy of `curve`."""
        return self.curve.copy()

    def __repr__(self) -> str:
        names, curve = " = ".join(self.vary), self.curve
        goal = f"{100 * self.power:g}% power with {curve['method'].iloc[0]}"
        if self.n is None:
            row = curve.iloc[int(curve["power"].argmax())]
            words = (
                f"No {names} up to {curve['n'].max():,} gives {goal}. The most is "
                f"{row['power']:.1%} ± {row['power_mcse']:.1%}, at {row['n']:,}."
            )
        else:
            row = curve[curve["n"] == self.n].iloc[0]
            error = "or less" if math.isnan(self.n_mcse) else f"± {self.n_mcse:,.0f}"
            words = f"{names} = {self.n:,} {error} gives {goal}."
        if row["failure_rate"] >= 0.01:
            words += f" There, {row['failure_rate']:.0%} of the fits fail."
        if row["coverage"] + 3 * row["coverage_mcse"] < 1 - 1.2 * self.level:
            words += f" Its intervals cover in only {row['coverage']:.0%}: the test is not valid."
        return words


def sample_size(
    design: Choice,
    method: Choice,
    power: float = 0.8,
    *,
    vary: str | Sequence[str] | None = None,
    limits: tuple[float, float] | None = None,
    direction: Direction = "forward",
    replicates: int = 2000,
    seed: int = 0,
    level: float = 0.05,
    progress: bool | None = None,
) -> SampleSize:
    """The least sample size within `limits` at which `method` has this `power` under `design`.

    `vary` names the design's `n` or `n_...`, by default `n_outcome` or else `n`; several get the
    same size. Sizes rise fourfold until the power is reached, and Brent's method then finds the
    crossing. All sizes share their random numbers, so the curve is smooth. The Monte Carlo error of
    n is that of the power, divided by the curve's slope.
    """
    from scipy.optimize import brentq

    level, direction = checked("level", Level, level), checked("direction", Direction, direction)
    target = checked("power", Annotated[float, Between(level, 1)], power)
    replicates = checked("replicates", Annotated[int, Count(1, 10_000_000)], replicates)
    if replicates < (needed := round(5 / (1 - target))):
        raise InputError(f"A power of {target:g} needs {needed:,} replicates or more.")
    (label, model, settings), *others = cells(design, {})
    if others:
        raise InputError("sample_size takes one design; to compare several, use power.")
    names, low, high = _range(model, vary, limits)
    rows: dict[int, pd.DataFrame] = {}

    def power_at(size: float) -> float:
        if (n := round(size)) not in rows:
            sized = functools.partial(model, **settings | dict.fromkeys(names, float(n)))
            table = _power({label["design"]: sized}, method, None, replicates, seed, level=level)
            rows[n] = _only_row(table, direction).assign(n=n)
            bar.update()
        return float(rows[n]["power"].iloc[0])

    with progress_bar(0, "size", progress) as bar:
        below = n = low
        while power_at(n) < target and n < high:
            below, n = n, min(n * _RUNG, high)
        is_reached, error = power_at(n) >= target, math.nan
        if is_reached and n > low:
            ends = math.log(below), math.log(n)
            # No share of the replicates equals this, so the search never stops on a flat stretch.
            cut = (math.ceil(target * replicates - 1e-9) - 0.5) / replicates
            brentq(lambda x: power_at(math.exp(x)) - cut, *ends, xtol=_PRECISION)
            n = min(size for size in rows if power_at(size) > cut)
            error = math.sqrt(target * (1 - target) / replicates) * _run(power_at, n, low, high)
    curve = pd.concat([rows[size] for size in sorted(rows)], ignore_index=True)
    curve.insert(1, "n", curve.pop("n"))
    return SampleSize(n if is_reached else None, error, target, level, names, curve)


_power = functools.partial(power, progress=False)


def _range(
    model: Callable[..., Any], vary: str | Sequence[str] | None, limits: Any
) -> tuple[tuple[str, ...], int, int]:
    """The parameters to set, and the least and greatest size to try."""
    parameters = inspect.signature(model).parameters
    known = {name: own for name, own in parameters.items() if name.partition("_")[0] == "n"}
    vary = ("n_outcome" if "n_outcome" in known else "n") if vary is None else vary
    names = tuple(np.ravel(vary).tolist())
    if not names or set(names) - known.keys():
        raise InputError(
            "vary must name a sample size, called n or n_...; the design has "
            f"{', '.join(known) or 'none'}, not {vary!r}. For other parameters, use power."
        )
    if limits is None:
        rules = [rule for name in names for rule in get_args(known[name].annotation)]
        is_count = any(isinstance(rule, Count) for rule in rules)
        limits = _LIMITS_FOR_COHORTS if is_count else _LIMITS
    is_pair = np.shape(limits) == (2,) and np.asarray(limits).dtype.kind in "fiu"
    if not is_pair or not 1 <= limits[0] < limits[1] <= 1e15:
        raise InputError(f"limits must be two rising sizes from 1 to 1e15; got {limits!r}.")
    return names, round(limits[0]), round(limits[1])


def _only_row(table: pd.DataFrame, direction: str) -> pd.DataFrame:
    row = table[table["direction"] == direction]
    if len(row) != 1:
        raise InputError(
            "sample_size takes one method, and a direction method for direction='reverse'."
        )
    if row["truth"].iloc[0] == 0:
        raise InputError(
            f"The design's {direction} effect is 0, so there is no power to plan for. Give it one, "
            "as in functools.partial(mrjax.simulate.polygenic, effect=0.05)."
        )
    return row


def _run(power_at: Callable[[float], float], n: int, low: int, high: int) -> float:
    """dn/d(power) about n."""
    left, right = max(math.floor(n / _SPAN), low), min(math.ceil(n * _SPAN), high)
    rise = power_at(right) - power_at(left)
    return n * math.log(right / left) / rise if rise > 0 else math.inf
