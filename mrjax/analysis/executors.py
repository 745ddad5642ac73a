"""Where the parts of a long job run: on threads of this process, or on a Dask cluster."""

import functools
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any, NamedTuple, TypeVar

from mrjax.core.checks import InputError, how_to_install
from mrjax.core.options import Count

Result = TypeVar("Result")
ChunkSize = Annotated[int | None, Count(1, 1_000_000)]

_TASKS_PER_THREAD = 3  # under way at once, so that one slow task leaves no thread idle


class Executor(NamedTuple):
    submit: Callable[..., Any]  # gives a future
    share: Callable[[Any], Any]  # gives what stands for a value in the arguments of many tasks
    threads: Callable[[], int]  # which a cluster gains and loses as it runs

    def map(
        self, function: Callable[[Any, Any], Result], items: Iterable[Any], shared: Any
    ) -> Iterator[Result]:
        """`function(item, shared)` in order, with so few under way that memory stays flat."""
        shared, pending = self.share(shared), deque[Any]()
        for item in items:
            pending.append(self.submit(function, item, shared))
            most = _TASKS_PER_THREAD * self.threads()
            while pending and (pending[0].done() or len(pending) > most):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def executor_for(cluster: Any, threads: int) -> Iterator[Executor]:
    """`cluster` is a Dask client, cluster or scheduler address; None means local `threads`."""
    if cluster is not None:
        with _dask(cluster) as executor:
            yield executor
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield Executor(pool.submit, _itself, lambda: threads)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _dask(cluster: Any) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise InputError(f"A cluster needs Dask. {how_to_install('dask')}") from None

    def submit(function: Callable[..., Any], item: Any, *futures: Any) -> Any:
        # Bound to the function, the item is not searched for Dask's own keys and tasks.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(functools.partial(function, item), *futures, pure=False)

    with ExitStack() as stack:
        client = cluster
        if not isinstance(cluster, distributed.Client):
            try:
                client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            except (OSError, TypeError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {cluster!r}: {error}") from None
        try:
            # Shared values are tasks, not scattered data, so that they outlive any worker.
            yield Executor(
                submit,
                lambda value: submit(_itself, value),
                lambda: max(sum(client.nthreads().values()), 1),
            )
        except (distributed.KilledWorker, CancelledError) as error:
            raise InputError(
                f"The cluster could not finish a part: {error} If workers ran out of memory, give "
                "them more or run fewer threads in each."
            ) from None


def _itself(value: Result) -> Result:
    return value
