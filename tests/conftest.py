import gc
import os

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")

# Tracing and compiling are most of the suite's time. XLA aborts on a flag that it lacks.
gc.set_threshold(200_000)
jax.config.update("jax_traceback_in_locations_limit", 0)
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # for the processes that tests start
if jax.__version_info__ < (0, 11):
    flags = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ.setdefault("XLA_FLAGS", flags)


@pytest.fixture(autouse=True, scope="module")
def compilation(request):
    """Optimise only where running costs more than compiling, and release the programs after."""
    is_heavy = request.node.get_closest_marker("optimised") is not None
    jax.config.update("jax_disable_most_optimizations", not is_heavy)
    yield
    jax.clear_caches()  # each holds memory maps, and Linux allows a process only about 65,000
