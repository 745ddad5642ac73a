"""`learn`: the member of a family of estimators that does best under some designs."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import numpy as np
import pandas as pd

from mrjax.analysis.fit import Choices, Seed, label_of
from mrjax.analysis.learning.trial import Arena, Trial
from mrjax.analysis.learning.tunable import Tunable, tuned
from mrjax.analysis.performance import Values, performance, rmse_ratio
from mrjax.analysis.registry import registry_name
from mrjax.analysis.simulation import cells
from mrjax.core.checks import InputError
from mrjax.core.contract import require_data
from mrjax.core.data import SummaryData
from mrjax.core.display import Tabular
from mrjax.core.estimate import Estimate, in_words
from mrjax.core.options import Between, Count, Level, checked
from mrjax.core.progress import progress_bar
from mrjax.core.resampling import Key
from mrjax.estimators.families import FAMILIES

Positive = Annotated[float, Between(0, math.inf)]
Replicates = Annotated[int, Count(32, 1_000_000)]

_MAX_DESIGNS = 100
_MAX_SLOPES = 10**8  # replicates × parameters held at once
_CHECKPOINTS = 10
_SCAN = (0.4, 0.8, 1.2, 1.6), (0.2,), (0.1,), (0.05,)
_TIE = 0.01  # in the objective: of two checkpoints this near, the later is kept
_PRICE_RATE = 2.0
_LEAST_WIDENING = 2 / 3  # below it, intervals are so needlessly wide that this costs too
_TRAINING, _VALIDATION, _CALIBRATION, _CHECK = range(4)


@dataclass(frozen=True, eq=False, repr=False)
class Learned(Tabular):
    """A tuned estimator: call it on data, or pass it wherever a method is asked for.

    `history` follows the validation replicates through training, and `step` is the checkpoint that
    was kept. `check` compares that with the start on replicates that nothing was chosen on.
    """

    family: str
    widening: float  # the factor on the family's own standard error
    step: int
    history: pd.DataFrame
    check: pd.DataFrame
    tunable: Tunable
    vector: Values
    allows_ld: bool

    def __post_init__(self) -> None:
        vars(self)["__name__"] = f"learned_{self.family}"  # its label in tables

    @property
    def parameters(self) -> Any:
        return self.tunable.parameters(self.vector)

    def __call__(self, data: SummaryData, *, key: Key = None) -> Estimate[Any]:
        require_data(data, label_of(self), "allowed" if self.allows_ld else "refused")
        return tuned(
            data, tunable=self.tunable, vector=self.vector, widening=self.widening, key=key
        )

    def to_frame(self) -> pd.DataFrame:
        """The main columns of `check`."""
        measures = ["rmse", "rmse_ratio", "rmse_ratio_mcse", "coverage", "coverage_mcse"]
        return self.check[[*self.check.loc[:, :"method"], *measures, "mean_se", "failure_rate"]]

    def __repr__(self) -> str:
        table = self.to_frame().to_string(index=False, float_format="{:.3g}".format)
        return (
            f"Learned {self.family!r} at step {self.step}, standard errors × {self.widening:.3g}. "
            f"On {self.check['replicates'].iloc[0]:,} fresh replicates:\n{table}"
        )


def learn(
    designs: Choices,
    family: str | Callable[..., Estimate[Any]] = "loss",
    parameters: Any = None,
    *,
    grid: Mapping[str, Any] | None = None,
    positive: bool = False,
    steps: int = 150,
    replicates: int = 256,
    check_replicates: int = 2048,
    learning_rate: float = 0.1,
    optimizer: Any = None,
    level: float = 0.05,
    seed: int = 0,
    progress: bool | None = None,
) -> Learned:
    """Tune a `family` of estimators for the lowest error under `designs`, holding its coverage.

    The family is "huber", "tukey", "loss" or "weights"; or your own `estimator(data, parameters)`
    with a pytree of starting `parameters`; or any estimator, with a mapping of its options. Yours
    stay above 0 if `positive`. Designs and `grid` are as in `simulation_study`. With w the factor
    on the 1 − `level` intervals that makes them just cover in every design, the objective is

        mean over the designs of log RMSE  +  log max(1, w, 2/(3w)).

    Each step draws new `replicates` of every design and gives the gradient to Adam, or to an optax
    `optimizer`. Three more samples of `check_replicates` choose the checkpoint, set the widening
    that is still needed, and check the result. A failed fit counts as the worst one. A lone
    positive constant is scanned first.
    """
    steps = checked("steps", Annotated[int, Count(2, 1_000_000)], steps)
    replicates = checked("replicates", Replicates, replicates)
    count = checked("check_replicates", Replicates, check_replicates)
    level, seed = checked("level", Level, level), checked("seed", Seed, seed)
    if count < (needed := round(1 / level)):  # or else the quantile lies beyond every replicate
        raise InputError(f"A level of {level:g} needs check_replicates of {needed:,} or more.")
    name, tunable, first = _family(family, parameters, checked("positive", bool, positive))
    rule = _optimizer(optimizer, checked("learning_rate", Positive, learning_rate), steps, first)
    chosen = list(cells(designs, grid or {}))
    if (
        len(chosen) > _MAX_DESIGNS
        or len(chosen) * max(count, replicates) * len(first) > _MAX_SLOPES
    ):
        raise InputError(
            f"learn takes up to {_MAX_DESIGNS} designs, and designs × replicates × parameters "
            f"up to {_MAX_SLOPES:,}."
        )
    labels, coverage = [label for label, *_ in chosen], 1 - level
    arenas = [Arena(model, own, tunable, replicates, coverage) for _, model, own in chosen]

    def run(vector: Values, purpose: int, step: int = 0) -> list[Trial]:
        # No study has a replicate with so high a number, so none with this seed sees these data.
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), 2**31 + purpose), step)
        size = replicates if purpose == _TRAINING else count
        return [arena.trial(vector, key, size) for arena in arenas]

    def assess(step: int, vector: Values) -> list[dict[str, Any]]:
        return _assess(step, labels, run(vector, _VALIDATION), start, coverage)

    with progress_bar(steps, "step", progress) as bar:
        start = run(first, _VALIDATION)
        _require_gradient(labels, start, coverage)
        is_constant = tunable.positive and len(first) == 1
        begin = _scan(lambda at: assess(1, at)[0]["objective"], first) if is_constant else first
        path = _descend(lambda at, step: run(at, _TRAINING, step), begin, start, rule, coverage)
        history, best = _assess(0, labels, start, start, coverage), (0, first)
        for step, vector in enumerate(itertools.islice(path, steps), 1):
            if (steps - step) % math.ceil(steps / _CHECKPOINTS) == 0 or (is_constant and step == 1):
                history += assess(step, vector)
                if history[-1]["objective"] <= min(row["objective"] for row in history) + _TIE:
                    best = step, vector
            bar.update()
        step, vector = best
        widening = max(1.0, *(trial.calibration(coverage) for trial in run(vector, _CALIBRATION)))
        check = _compare(labels, run(first, _CHECK), run(vector, _CHECK), widening)
    has_ld = any(arena.has_ld for arena in arenas)
    return Learned(name, widening, step, pd.DataFrame(history), check, tunable, vector, has_ld)


def _family(family: Any, parameters: Any, positive: bool) -> tuple[str, Tunable, Values]:
    if callable(family):
        return label_of(family), *Tunable.of(family, parameters, positive)
    name = registry_name(family, FAMILIES, "family")
    function, usual, _ = FAMILIES[name]
    given = {} if parameters is None else parameters
    shapes = {part: np.shape(values) for part, values in usual.items()}
    if not isinstance(given, Mapping) or any(shapes.get(p) != np.shape(given[p]) for p in given):
        raise InputError(f"The parameters of {name!r} are a mapping with the shapes {shapes}.")
    start = {part: np.asarray(values) for part, values in {**usual, **given}.items()}
    return name, *Tunable.of(function, start, positive=True)


def _optimizer(own: Any, rate: float, steps: int, vector: Values) -> Any:
    import optax

    if own is None:  # Adam's usual long memory overshoots when the price of coverage changes
        return optax.adam(optax.cosine_decay_schedule(rate, steps, 0.05), 0.5, 0.9)
    try:
        jax.eval_shape(lambda at: own.update(at, own.init(at), at), vector)
    except (AttributeError, TypeError) as error:
        raise InputError(
            "optimizer must come from optax and need only gradients, as optax.adam(0.05) does."
        ) from error
    return own


def _require_gradient(labels: Sequence[Any], trials: Sequence[Trial], coverage: float) -> None:
    for label, trial in zip(labels, trials, strict=True):
        if not np.isfinite(trial.truth).all():
            raise InputError(f"The design {label['design']} gives no finite true effect.")
        if not trial.ok.any():
            words = in_words(trial.fits.status[0])
            raise InputError(f"Every starting fit failed under {label['design']}: {words}.")
    if not np.any([trial.gradients(coverage) for trial in trials]):
        raise InputError(
            "The estimate and its standard error have no finite, non-zero gradient in the "
            "parameters. Use them smoothly: replace a threshold, say, by a sigmoid."
        )


def _scan(objective: Callable[[Values], float], vector: Values) -> Values:
    """The best log constant on ever finer grids, from 1/7 to 7 times the start.

    No gradient shows what is gained when a fit jumps to another root, and a scan does.
    """
    least = objective(vector)
    for offsets in _SCAN:
        for other in vector[None] + np.concatenate([offsets, np.negative(offsets)])[:, None]:
            if (value := objective(other)) < least:
                least, vector = value, other
    return vector


def _descend(
    draw: Callable[[Values, int], list[Trial]],
    vector: Values,
    start: Sequence[Trial],
    optimizer: Any,
    coverage: float,
) -> Iterator[Values]:
    """The latest vector to have been tried with success, at each step of a primal–dual descent.

    Each design's widening has a price, which rises while it is above 1 and falls while it is below;
    the last price is for needless width. They sum to 1 at most, which makes the saddle point a
    minimum of the objective.
    """
    update, state = jax.jit(optimizer.update), optimizer.init(vector)
    prices, safe = np.zeros(len(start) + 1), vector
    for step in itertools.count():
        trials = draw(vector, step)
        if any(map(_fails_more, trials, start)):  # a failure has no gradient to push back with
            vector = (vector + safe) / 2
        else:
            needed = [trial.widening(coverage) for trial in trials]
            of_error, of_widening = np.swapaxes([t.gradients(coverage) for t in trials], 0, 1)
            of_excess = np.vstack([of_widening, -of_widening[np.argmax(needed)]])
            change, state = update(of_error.mean(axis=0) + prices @ of_excess, state, vector)
            safe, vector = vector, vector + np.asarray(change)
            prices = (prices + _PRICE_RATE * _excesses(needed)).clip(0)
            prices /= max(prices.sum(), 1)
        yield safe


def _excesses(widenings: Sequence[float]) -> Values:
    """The log of each constraint, which is met at 0 and below."""
    return np.log([*widenings, _LEAST_WIDENING / max(widenings)])


def _fails_more(trial: Trial, start: Trial) -> bool:
    """Whether more fits failed than at the start, beyond chance."""
    usual = min(1.01 - start.ok.mean(), 1)
    return bool(1 - trial.ok.mean() > usual + 3 * math.sqrt(usual * (1 - usual) / len(trial.ok)))


def _assess(
    step: int,
    labels: Sequence[Any],
    trials: Sequence[Trial],
    start: Sequence[Trial],
    coverage: float,
) -> list[dict[str, Any]]:
    """A checkpoint's rows in the history."""
    rmse, widening = np.transpose(
        [t.charged(s, coverage) for t, s in zip(trials, start, strict=True)]
    )
    objective = np.log(rmse).mean() + max(0, *_excesses(widening))
    measures = [performance(trial.outcomes()) for trial in trials]
    return [
        {"step": step, **label, "objective": objective}
        | {name: own[name] for name in ("rmse", "coverage", "failure_rate")}
        for label, own in zip(labels, measures, strict=True)
    ]


def _compare(
    labels: Sequence[Any], before: Sequence[Trial], after: Sequence[Trial], widening: float
) -> pd.DataFrame:
    return pd.DataFrame(
        label
        | {"method": name}
        | performance(trial.outcomes(factor))
        | rmse_ratio(trial.error, start.error)
        for label, start, end in zip(labels, before, after, strict=True)
        for name, trial, factor in [("start", start, 1.0), ("learned", end, widening)]
    )
