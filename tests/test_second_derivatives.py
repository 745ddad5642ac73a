"""Second derivatives pass through the solver, and through a batch."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

import mrjax as mr
from tests.helpers import simulate


def test_reverse_over_reverse_matches_finite_differences():
    data = mr.stack([simulate(0, 12, tau=0.01), simulate(1, 10)])

    def total(scales):
        bx, _, by, _ = data.effects
        scaled = data.replace(beta_exposure=bx * scales[0], beta_outcome=by * scales[1])
        fits = mr.raps(scaled, overdispersion=False)
        return jnp.sum(fits.beta + fits.se)

    program = jax.jit(jax.jacrev(lambda x: (jax.grad(total)(x),) * 2, has_aux=True))
    changes = [(program(1 + h)[1] - program(1 - h)[1]) / 2e-6 for h in 1e-6 * np.eye(2)]

    assert_allclose(program(np.ones(2))[0], changes, rtol=1e-6)
