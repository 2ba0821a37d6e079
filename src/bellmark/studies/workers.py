"""Where a study's runs are made: on threads, in other processes, or on a cluster."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from bellmark.model.errors import ModelError
from bellmark.planning.threads import cores
from bellmark.studies.trials import Outcome, Plan, Trial


class Report(NamedTuple):
    outcomes: list[Outcome]
    seconds: float


def attempt(plan: Plan, trials: list[Trial], stopped: Callable[[], bool]) -> Report:
    began = time.perf_counter()
    return Report(plan.attempt(trials, stopped), time.perf_counter() - began)


class Threads:
    """Workers in this process, which share the plan and can be told to stop."""

    def __init__(self, executor: Executor, plan: Plan) -> None:
        self.executor, self.plan, self.stop = executor, plan, threading.Event()

    @property
    def count(self) -> int:
        return getattr(self.executor, "_max_workers", None) or cores()

    def submit(self, trials: list[Trial], again: bool) -> "Future[Report | None]":
        """A result of None asks for the same trials `again`."""
        return self.executor.submit(attempt, self.plan, trials, self.stop.is_set)


class Processes(Threads):
    """Workers elsewhere. Each keeps the plan, which goes with a batch only if it may be needed."""

    def __init__(self, executor: Executor, plan: Plan) -> None:
        import cloudpickle

        super().__init__(executor, plan)
        self.key, self.batches = uuid.uuid4().hex, 0
        try:
            self.packed: Any = cloudpickle.dumps(plan)
        except Exception as error:  # a user's objects may refuse in any way
            raise ModelError(
                f"The study cannot be sent to other processes: {error}. Leave out executor."
            ) from error

    def submit(self, trials: list[Trial], again: bool) -> "Future[Report | None]":
        self.batches += 1
        packed = self.packed if again or self.batches <= self.count else None
        return self.executor.submit(_attempt_elsewhere, self.key, packed, trials)


class Cluster(Processes):
    """Dask's workers fetch the plan from each other, and its scheduler reruns what one loses."""

    def __init__(self, client: Any, executor: Executor, plan: Plan) -> None:
        super().__init__(executor, plan)
        self.client, self._counted = client, (0, 0.0)
        # Scattered data would die with its worker. A task's result can be made again.
        self.packed = client.submit(bytes, self.packed, key=f"bellmark-plan-{self.key}")

    @property
    def count(self) -> int:
        if time.monotonic() > self._counted[1]:  # workers come and go
            self._counted = max(1, sum(self.client.nthreads().values())), time.monotonic() + 2
        return self._counted[0]

    def submit(self, trials: list[Trial], again: bool) -> "Future[Report | None]":
        return super().submit(trials, again=True)


_plans: dict[str, Plan] = {}
_unpacking = threading.Lock()


def _attempt_elsewhere(key: str, packed: bytes | None, trials: list[Trial]) -> Report | None:
    import cloudpickle

    with _unpacking:
        if key not in _plans and packed is not None:
            for old in list(_plans)[:-1]:  # two studies may share a worker, but none stays for ever
                del _plans[old]
            _plans[key] = cloudpickle.loads(packed)
        plan = _plans.get(key)
    return None if plan is None else attempt(plan, trials, lambda: False)


@contextlib.contextmanager
def workers_for(executor: Any, plan: Plan) -> Iterator[Threads]:
    """`executor` is an `Executor`, a Dask client, a Dask scheduler's address, or None."""
    with contextlib.ExitStack() as cleanup:
        if executor is None:
            executor = ThreadPoolExecutor(cores(), "bellmark-study")
            cleanup.callback(executor.shutdown, wait=False)
        if isinstance(executor, str):
            executor = cleanup.enter_context(_connect(executor))
        if hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        if isinstance(executor, ThreadPoolExecutor):
            workers = Threads(executor, plan)
        elif hasattr(getattr(executor, "_client", None), "nthreads"):
            workers = Cluster(executor._client, executor, plan)
        elif isinstance(executor, Executor):
            workers = Processes(executor, plan)
        else:
            raise ModelError(
                "executor is a concurrent.futures.Executor, a Dask client or a scheduler's "
                f"address, not {executor!r}."
            )
        cleanup.callback(workers.stop.set)
        yield workers


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ModelError("A cluster needs Dask: pip install 'bellmark[cluster]'.") from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"No Dask scheduler answers at {address}: {error}. Check the address."
        ) from error
