"""Where a study's runs are made: on threads, in other processes, or on a cluster."""

import contextlib
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.base.threads import cores
from bellmark.learning.running.identity import identifying
from bellmark.model.simulator import Simulator
from bellmark.storage.fingerprints import Describer
from bellmark.storage.identity import Identity
from bellmark.studies.trials import Outcome, Plan, Trial


class Report(NamedTuple):
    outcomes: list[Outcome]
    seconds: float
    busy_seconds: float
    """Of the worker's thread, which leaves out any waiting for the GIL."""


Pending = Future[Report | None]
Record = dict[str, Any]
"""Of an `Identity`."""


def _timed(plan: Plan, trials: list[Trial], stopped: Callable[[], bool]) -> Report:
    began, busy = time.perf_counter(), time.thread_time()
    outcomes = plan.attempt(trials, stopped)
    return Report(outcomes, time.perf_counter() - began, time.thread_time() - busy)


class Threads:
    """Workers in this process, which share the plan and can be told to stop."""

    depth = 1
    """How many batches to keep with each worker."""

    def __init__(self, executor: Executor, plan: Plan) -> None:
        self.executor, self.plan, self.stop = executor, plan, threading.Event()
        self._turn = threading.Lock()
        self._one_at_a_time = getattr(plan.problem, "hidden_state", False)
        """Runs here share the user's one environment."""

    @property
    def count(self) -> int:
        return getattr(self.executor, "_max_workers", None) or cores()

    def attempt(self, trials: list[Trial]) -> Report:
        with self._turn if self._one_at_a_time else contextlib.nullcontext():
            return _timed(self.plan, trials, self.stop.is_set)

    def submit(self, trials: list[Trial], again: bool) -> Pending:
        return self.executor.submit(self.attempt, trials)

    def result(self, future: Pending) -> Report | None:
        """None asks for the same trials `again`."""
        return future.result()

    def expect(self, seconds: float) -> None:
        """Hear how much work is still to be handed out."""

    def close(self) -> None:
        self.stop.set()


class Processes(Threads):
    """Workers elsewhere. Each keeps the plan, which goes with a batch only if it may be needed."""

    depth = 2

    def __init__(self, executor: Executor, plan: Plan, record: Record) -> None:
        import cloudpickle

        super().__init__(executor, plan)
        self.key, self.batches = uuid.uuid4().hex, 0
        try:
            self.packed: Any = cloudpickle.dumps((plan, record))
        except Exception as error:  # a user's objects may refuse in any way
            raise ModelError(
                f"The study cannot be sent to other processes: {error}.",
                Remedy("Leave out {executor}.", executor=...),
            ) from error

    def submit(self, trials: list[Trial], again: bool) -> Pending:
        self.batches += 1
        packed = self.packed if again or self.batches <= self.count else None
        return self.executor.submit(_attempt_elsewhere, self.key, packed, trials)


class Cluster(Processes):
    """Dask's workers fetch the plan from each other, and its scheduler reruns what one loses."""

    def __init__(self, client: Any, executor: Executor, plan: Plan, record: Record) -> None:
        super().__init__(executor, plan, record)
        self.client, self._counted = client, (0, 0.0)
        # Scattered data would die with its worker. A task's result can be made again.
        self.packed = client.submit(bytes, self.packed, key=f"bellmark-plan-{self.key}")

    @property
    def count(self) -> int:
        if time.monotonic() > self._counted[1]:  # workers come and go
            self._counted = max(1, sum(self.client.nthreads().values())), time.monotonic() + 2
        return self._counted[0]

    def submit(self, trials: list[Trial], again: bool) -> Pending:
        return super().submit(trials, again=True)


def _gpu_settings() -> dict[str, str]:
    """Unless told otherwise, JAX takes three quarters of a GPU as it starts, in every process."""
    told = any(name.startswith(("XLA_PYTHON_CLIENT_", "XLA_CLIENT_MEM")) for name in os.environ)
    return {} if told else {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@contextlib.contextmanager
def sharing_the_gpu() -> Iterator[None]:
    os.environ.update(settings := _gpu_settings())
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)


def calls_back(plan: Plan) -> bool:
    """Whether runs may spend their time in Python: a user's code, or a network's own loop."""
    simulated = isinstance(plan.problem, Simulator)
    parts = [getattr(each, "features", None) for each in plan.learners]
    (describer := Describer()).encode(parts + [plan.problem, plan.job.policy] * simulated)
    return bool(describer.code) or (simulated and _has_networks(plan))


def _has_networks(plan: Plan) -> bool:
    return any(hasattr(each, "network") for each in plan.learners)


def would_hang(executor: Any, plan: Plan) -> bool:
    """JAX's threads do not survive a fork, and a child that uses JAX waits for them for ever."""
    context = getattr(executor, "_mp_context", None)
    forks = context is not None and context.get_start_method() == "fork"
    return forks and "jax" in sys.modules and (_has_networks(plan) or calls_back(plan))


def identity_of(plan: Plan) -> Identity:
    return Identity(*identifying(plan.problem, plan.learners, plan.job))


def _checked(plan: Plan, record: Record) -> Plan:
    """A new process imports the user's modules afresh, and may not see what the first one does."""
    if _inherited.get("jax") and _has_networks(plan):
        raise ModelError("This worker was forked after JAX had started. Spawn the workers.")
    if record["read"] and (changed := identity_of(plan).differences(record)):
        raise ModelError(
            f"In another process the study differs in: {', '.join(changed)}. Pass such values to "
            "the simulator, or give from_gymnasium a function that makes the environment."
        )
    return plan


_inherited: dict[str, bool] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.update(jax="jax" in sys.modules))
_plans: dict[str, Plan] = {}
_unpacking = threading.Lock()


def unpacked(key: str, packed: bytes | None) -> Plan | None:
    """In a worker: the plan, if it came now or earlier."""
    import cloudpickle

    with _unpacking:
        if key not in _plans and packed is not None:
            for old in list(_plans)[:-1]:  # two studies may share a worker, but none stays for ever
                del _plans[old]
            os.environ.update(_gpu_settings())
            _plans[key] = _checked(*cloudpickle.loads(packed))
        return _plans.get(key)


def _attempt_elsewhere(key: str, packed: bytes | None, trials: list[Trial]) -> Report | None:
    plan = unpacked(key, packed)
    return None if plan is None else _timed(plan, trials, lambda: False)


def workers_of(executor: Any, plan: Plan) -> Threads:
    """`executor` is an `Executor` or a Dask client."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if isinstance(executor, ThreadPoolExecutor):
        return Threads(executor, plan)
    # Another kind of machine may round differently, so only what the code reads must be the same.
    record = identity_of(plan).record() | {"behaviour": None}
    if hasattr(getattr(executor, "_client", None), "nthreads"):
        return Cluster(executor._client, executor, plan, record)
    if isinstance(executor, Executor):
        return Processes(executor, plan, record)
    raise ModelError(
        "executor is a concurrent.futures.Executor, a Dask client or a scheduler's address, "
        f"not {executor!r}."
    )
