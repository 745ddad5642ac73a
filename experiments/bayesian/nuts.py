"""The Bayesian estimators beside NumPyro's NUTS on the same models and priors.

    python -m experiments.bayesian.nuts [--quick]

The data have 30 SNPs, a fifth of them pleiotropic. Differences are in posterior SDs; the Monte
Carlo error of the mean is 1/√ESS, and that of an interval's limit about three times as much.
"""

import argparse
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import diagnostics
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

import mrjax as mr
from experiments.bayesian.calibration import OPTIONS
from experiments.benchmarks.data import simulate
from experiments.markdown import print_header, print_row

CHAINS = 4


def pair(data, effect, sigma, t, c=0.0):
    """log p(bx, by) when γ has SD σ, the direct effect has SD t, and their correlation is c."""
    bx, sx, by, sy = data.effects
    xx, xy = sigma**2 + sx**2, effect * sigma**2 + c * sigma * t
    yy = (effect * sigma) ** 2 + 2 * effect * c * sigma * t + t**2 + sy**2
    rest = dist.Normal(xy / xx * bx, jnp.sqrt(yy - xy**2 / xx))
    return dist.Normal(0, jnp.sqrt(xx)).log_prob(bx) + rest.log_prob(by)


def flat(name):
    return numpyro.sample(name, dist.ImproperUniform(dist.constraints.positive, (), ()))


def log_likelihood(name, data, effect, scale):
    bx, sx, by, sy = data.effects
    if name in ("bayesian_egger", "pleiotropy_average"):
        residual = jnp.sign(bx) * (by - effect * bx)
        intercept = scale * numpyro.sample("intercept", dist.Normal())
        if name == "bayesian_egger":
            return dist.Normal(intercept, sy * jnp.exp(flat("log_f") / 2)).log_prob(residual).sum()
        wider = jnp.hypot(sy, scale * numpyro.sample("tau", dist.HalfNormal()))
        models = dist.Normal(0, sy), dist.Normal(0, wider), dist.Normal(intercept, wider)
        return jax.nn.logsumexp(jnp.stack([model.log_prob(residual).sum() for model in models]))

    sigma, tau = sx.mean() * flat("sigma"), scale * numpyro.sample("tau", dist.HalfCauchy())
    if name == "spike_and_slab":
        share = numpyro.sample("share", dist.Uniform())
        spike, slab = pair(data, effect, sigma, 0.0), pair(data, effect, sigma, tau)
        return jnp.logaddexp(jnp.log1p(-share) + spike, jnp.log(share) + slab).sum()
    with numpyro.plate("snps", len(bx)):
        if name == "laplace":  # a normal whose variance is exponential
            local = jnp.sqrt(numpyro.sample("local", dist.Exponential(0.5)))
        else:
            local = numpyro.sample("local", dist.HalfCauchy())
        c = 2 * numpyro.sample("c", dist.Beta(10.0, 10.0)) - 1 if name == "horse" else 0.0
    return pair(data, effect, sigma, tau * local, c).sum()


class Chains(NamedTuple):
    effects: np.ndarray  # (chains, draws)
    divergences: int

    @property
    def r_hat(self):
        return float(diagnostics.split_gelman_rubin(np.asarray(self.effects)))

    @property
    def ess(self):
        return float(diagnostics.effective_sample_size(np.asarray(self.effects)))


def sampler(name, data, priors, draws, warmup=500):
    """A compiled function from a key to `Chains`, which start apart."""

    def model():
        effect = numpyro.sample("effect", dist.Normal(0, priors.effect_sd))
        numpyro.factor("data", log_likelihood(name, data, effect, priors.scale))

    def chain(key):
        found = initialize_model(key, model, validate_grad=False)
        start, move = hmc(found.potential_fn)
        state = start(found.param_info, warmup, target_accept_prob=0.9, rng_key=key)

        def step(state, _):
            state = move(state)
            return state, (state.z["effect"], state.diverging)

        effects, diverging = jax.lax.scan(step, state, length=warmup + draws)[1]
        return effects[warmup:], diverging[warmup:].sum()

    @jax.jit
    def run(key):
        effects, divergences = jax.lax.map(chain, jax.random.split(key, CHAINS))
        return Chains(effects, divergences.sum())

    return run


def differences(fit, chains):
    """Quadrature less NUTS, in posterior SDs: the mean, the SD and the two 95% limits."""
    effects = np.ravel(chains.effects)
    theirs = [effects.mean(), effects.std(), *np.quantile(effects, [0.025, 0.975])]
    return (np.array([fit.beta, fit.se, *fit.ci()]) - theirs) / float(fit.se)


def main(draws):
    data = simulate(30)
    print_header("Method", "Mean", "SD", "2.5%", "97.5%", "R-hat", "ESS", "Divergences")
    for name in OPTIONS:
        fit = mr.METHODS[name](data)
        chains = sampler(name, data, fit.details.priors, draws)(jax.random.key(0))
        cells = (f"{value:+.3f}" for value in differences(fit, chains))
        print_row(name, *cells, f"{chains.r_hat:.3f}", f"{chains.ess:,.0f}", chains.divergences)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="1,000 draws a chain, not 10,000")
    main(1000 if parser.parse_args().quick else 10_000)
