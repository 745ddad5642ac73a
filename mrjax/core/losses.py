"""Losses for standardised residuals, and their moments under the standard normal."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.checks import InputError
from mrjax.core.data import is_traced
from mrjax.core.tracing import tracing

LossName = Literal["l2", "huber", "tukey"]

# Both give 95% efficiency at the normal.
HUBER_K = 1.345
TUKEY_K = 4.685

_REACH = 8.5  # in standard deviations: the normal has no mass to speak of beyond it
_NODES = 64
_ANY_KINKS = np.linspace(0, _REACH, 1701)[1:-1]
_PROBES = np.array([0.3, 1.1, 2.3, 4.1, 9.7])


class Moments(NamedTuple):
    delta: Any  # E Z ψ(Z)
    c1: Any  # E ψ²
    c2: Any  # Var Z ψ(Z)
    c3: Any  # E Z² ψ′
    max_slope: Any  # the largest ψ′
    mean_loss: Any  # E L(Z) − L(0)
    loss_variance: Any  # Var L(Z)


class Loss(NamedTuple):
    """An even loss L(t) and its derivative ψ, both elementwise. They may hold traced parameters.

    The built-in ones also take NumPy arrays, so their moments cost a compiled program nothing.
    """

    value: Callable[[Any], Any]
    psi: Callable[[Any], Any]
    kinks: Sequence[Any] | None = None  # the rising t > 0 at which ψ is not smooth, if known

    def moments(self) -> Moments:
        """By Gauss–Legendre rules between the kinks, or else on many short panels.

        Integrating c3 by parts, E (Z³ − 2Z) ψ, avoids jumps in ψ′.
        """
        xp: Any = jnp if is_traced(self.kinks) else np
        kinks = xp.minimum(xp.asarray(_ANY_KINKS if self.kinks is None else self.kinks), _REACH)
        edges = xp.concatenate([xp.zeros(1), kinks, xp.full(1, _REACH)])[:, None]
        nodes, weights = np.polynomial.legendre.leggauss(max(2, _NODES // (len(edges) - 1)))
        width = xp.diff(edges, axis=0)
        z = (edges[:-1] + width * (nodes[None] + 1) / 2).ravel()
        weight = (width * weights[None]).ravel() * xp.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        psi, loss = self.psi(z), self.value(z) - self.value(xp.zeros(1))
        delta, mean_loss = (z * psi * weight).sum(), (loss * weight).sum()
        rise = (jnp if isinstance(psi, Array) else np).diff(psi, prepend=0)  # a kink at 0 counts
        return Moments(
            delta=delta,
            c1=(psi**2 * weight).sum(),
            c2=((z * psi) ** 2 * weight).sum() - delta**2,
            c3=((z**3 - 2 * z) * psi * weight).sum(),
            max_slope=(rise / xp.diff(z, prepend=0).clip(1e-9, None)).max(),
            mean_loss=mean_loss,
            loss_variance=(loss**2 * weight).sum() - mean_loss**2,
        )


def huber(constant: Any) -> Loss:
    """t²/2 up to the constant, and linear beyond it."""

    def psi(t: Any) -> Any:
        return t.clip(-constant, constant)

    return Loss(lambda t: psi(t) * (t - psi(t) / 2), psi, (constant,))


def tukey(constant: Any) -> Loss:
    """The biweight: ψ(t) = t (1 − t²/k²)² up to the constant k, and 0 beyond it."""

    def taper(t: Any) -> Any:
        return (1 - (t * (1 / constant)) ** 2).clip(0, None)

    return Loss(
        lambda t: constant**2 / 6 * (1 - taper(t) ** 3), lambda t: t * taper(t) ** 2, (constant,)
    )


def tapered(knots: np.ndarray, falls: Array) -> Loss:
    """The loss whose weight ψ(t)/t drops by `falls` from each knot to the next, linearly in t².

    The knots rise from 0, and the weight is 0 beyond the last.
    """

    # Separate terms fuse into one loop over the SNPs, which a sum over an axis of knots does not.
    spans = list(zip(falls, itertools.pairwise((knots**2).tolist()), strict=True))

    def left(t: Array, start: float, end: float) -> Array:
        return ((end - t**2) * (1 / (end - start))).clip(0, 1)

    def area(t: Array, start: float, end: float) -> Array:
        return jnp.minimum(t**2, start) + (end - start) / 2 * (1 - left(t, start, end) ** 2)

    return Loss(
        lambda t: sum(fall * area(t, *span) for fall, span in spans) / 2,
        lambda t: t * sum(fall * left(t, *span) for fall, span in spans),
        tuple(knots[1:]),
    )


LOSSES = {
    "l2": Loss(lambda t: t**2 / 2, lambda t: t, ()),
    "huber": huber(HUBER_K),
    "tukey": tukey(TUKEY_K),
}


def as_loss(loss: LossName | Callable[[Array], Array], constant: Any = None) -> Loss:
    """A built-in loss by name, with its usual constant or this one, or the user's function."""
    if constant is not None:
        if loss not in ("huber", "tukey"):
            raise InputError("Only the losses 'huber' and 'tukey' take a constant.")
        return huber(constant) if loss == "huber" else tukey(constant)
    if callable(loss):
        _check_function(loss)
        return Loss(jnp.vectorize(loss), jnp.vectorize(jax.grad(loss)))
    if loss not in LOSSES:
        raise InputError(
            f"loss must be {', '.join(map(repr, LOSSES))} or a function; got {loss!r}."
        )
    return LOSSES[loss]


def _check_function(loss: Callable[[Array], Array]) -> None:
    with tracing("the loss"):
        shape = getattr(jax.eval_shape(loss, _PROBES[0]), "shape", None)
    if shape != ():
        raise InputError("The loss must take one residual and return one number.")
    with jax.ensure_compile_time_eval():
        sides = jax.jit(jnp.vectorize(loss))(np.array([_PROBES, -_PROBES]))
    if not is_traced(sides) and not np.allclose(np.asarray(sides), np.asarray(sides)[::-1], atol=0):
        raise InputError(
            "The loss must be finite and even, L(−t) = L(t): a residual's sign depends on which "
            "allele is counted."
        )
