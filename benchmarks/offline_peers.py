"""Other ways to get a policy from a log with columns. Each gives a rule for `Family.improvement`.

d3rlpy and EconML pin packages that Bellmark needs newer, so this file imports nothing of ours and
also runs as a server in another environment, whose Python is named by `PEER_PYTHON`.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

Act = Callable[[np.ndarray], np.ndarray]


class Arrays(NamedTuple):
    """A log whose categories are flags, and whose blanks are 0 beside a flag."""

    states: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    last: np.ndarray
    discount: float
    iterations: int


def boosted_fitted_q(log: Arrays) -> Act:
    """Fitted Q iteration (Ernst, Geurts and Wehenkel, 2005), with scikit-learn's defaults."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    def q(states: np.ndarray) -> np.ndarray:
        each = (np.column_stack([states, np.full(len(states), a)]) for a in np.unique(log.action))
        return np.array([model.predict(inputs) for inputs in each])

    known, later = log.terminated | ~log.last | (log.iterations == 1), 0.0
    inputs = np.column_stack([log.states, log.action])[known]
    for _ in range(log.iterations):
        target = log.reward + log.discount * ~log.terminated * later
        model = HistGradientBoostingRegressor(
            categorical_features=[inputs.shape[1] - 1], random_state=0
        )
        model.fit(inputs, target[known])
        later = np.roll(q(log.states).max(axis=0), -1)
    return lambda states: q(states).argmax(axis=0)


def discrete_cql(log: Arrays) -> Act:
    """With standardised inputs, for 10,000 steps."""
    import d3rlpy

    d3rlpy.seed(0)
    data = d3rlpy.dataset.MDPDataset(
        log.states.astype(np.float32),
        log.action,
        log.reward.astype(np.float32),
        log.terminated,
        log.last & ~log.terminated,
    )
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    learner = d3rlpy.algos.DiscreteCQLConfig(
        gamma=log.discount, observation_scaler=scaler, target_update_interval=250
    ).create()
    silent = d3rlpy.logging.NoopAdapterFactory()
    learner.fit(data, 10_000, 10_000, logger_adapter=silent, show_progress=False)
    return lambda states: learner.predict(states.astype(np.float32))


def policy_forest(log: Arrays) -> Act:
    """EconML's doubly robust policy forest, with its defaults."""
    from econml.policy import DRPolicyForest

    return (
        DRPolicyForest(random_state=0, n_jobs=1).fit(log.reward, log.action, X=log.states).predict
    )


@contextlib.contextmanager
def elsewhere(name: str, log: Arrays) -> Iterator[Act]:
    """The policy that the function of this `name` makes in the peers' environment."""
    command = [os.environ["PEER_PYTHON"], "-W", "ignore", __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def ask(message: Any) -> Any:
            pickle.dump(message, server.stdin)
            server.stdin.flush()
            return pickle.load(server.stdout)

        ask((name, tuple(log)))
        yield ask


if __name__ == "__main__":
    answers, act = os.fdopen(os.dup(1), "wb"), None
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the peers print as they work
    with contextlib.suppress(EOFError):
        name, arrays = pickle.load(sys.stdin.buffer)
        act, answer = globals()[name](Arrays(*arrays)), None
        while True:
            pickle.dump(answer, answers)
            answers.flush()
            answer = act(pickle.load(sys.stdin.buffer))
