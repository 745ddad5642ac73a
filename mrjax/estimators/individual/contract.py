"""The estimator contract for methods that take samples of people."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.batching import differentiable_if
from mrjax.core.checks import InputError
from mrjax.core.contract import Method, conclude, published, require_x64
from mrjax.core.estimate import Status
from mrjax.core.options import Options, bind_options
from mrjax.core.sample import Sample


def sample_estimator(method: Method) -> Method:
    """Turn `method(*samples, **options)`, written for clean samples, into a public function.

    The method sees samples in which masked people hold a copy of an included one. The result is
    compiled, checks its options, maps over stacked samples, and answers failure with a status.
    """
    signature = inspect.signature(method)
    names = [n for n, p in signature.parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]

    def receive(*arguments: Any, **keywords: Any) -> tuple[Sample, Options]:
        given = dict(signature.bind(*arguments, **keywords).arguments)
        samples = {name: given.pop(name) for name in names if name in given}
        samples = {n: s for n, s in samples.items() if s is not signature.parameters[n].default}
        _require_samples(samples, method.__name__)
        options = {n: v for n, v in bind_options(method, given).items() if n not in names}
        return samples.pop(names[0]), options | samples

    def fit(first: Sample, traced: Options, static: Options) -> Any:
        samples = {names[0]: first} | {name: traced[name] for name in names if name in traced}
        is_sound = jnp.stack([sample.sound for sample in samples.values()]).all()
        clean = {name: _filled(differentiable_if(is_sound, s)) for name, s in samples.items()}
        result = method(**(traced | static | clean))
        return conclude(result, jnp.asarray(first.shape[-1]), Status.INVALID_INPUT.unless(is_sound))

    return published(method, receive, fit, rank=2)


def trait_of(sample: Sample, trait: str, role: str = "sample") -> Array:
    """The sample's exposure or outcome, which the caller needs."""
    values: Array | None = getattr(sample, trait)
    if values is None:
        raise InputError(f"The {role} has no {trait}: give it as Sample(genotypes, {trait}=...).")
    return values.astype(float)


def _require_samples(samples: dict[str, Any], caller: str) -> None:
    require_x64()
    for name, sample in samples.items():
        if not isinstance(sample, Sample):
            raise InputError(f"{caller} takes a Sample as {name}, not a {type(sample).__name__}.")
    if len({(*sample.shape[:-2], sample.shape[-1]) for sample in samples.values()}) > 1:
        shapes = " and ".join(str(sample.shape) for sample in samples.values())
        raise InputError(
            f"The samples need the same SNPs, in the same order, and the same batch; got {shapes}."
        )


def _filled(sample: Sample) -> Sample:
    if (mask := sample.mask) is None:
        return sample

    def fill(values: Array) -> Array:
        kept = mask.reshape(-1, *[1] * (values.ndim - 1))
        return jnp.where(kept, values, jax.lax.stop_gradient(values[mask.argmax()])[None])

    filled: Sample = jax.tree.map(fill, sample)
    return filled.replace(mask=mask)
