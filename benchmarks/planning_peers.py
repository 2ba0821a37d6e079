"""QuantEcon, Storm and mdpsolver, each tuned on the model at hand.

Every setting is stopped once it cannot beat the best so far.
Loading the model into a peer is not timed, and an answer counts only if it is within 1e-6.
"""

import contextlib
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import mdpsolver
import numpy as np
import stormpy
from quantecon.markov import DiscreteDP
from scipy import sparse

import bellmark as bm
from bellmark.planning.table import table_of
from benchmarks.harness import seconds

ERROR = 1e-6
QUICK, QUICK_RUNS = 0.02, 12
"""A time under `QUICK` seconds is the best of this many runs, for us and the peers alike."""
_PATIENCE = 6.0

# A name, and a function that prepares one run. The run gives a function that gives the values.
Setting = tuple[str, Callable[[], Callable[[], Callable[[], object]]]]


class Arrays:
    """The model as rewards to maximise, in which an ending is a state that pays 0 for ever."""

    def __init__(self, mdp: bm.MDP) -> None:
        table = table_of(mdp)
        counts = table.counts[: table.size - (not table.ends)]
        matrix, idle = table.rows.matrix(len(counts)), np.flatnonzero(counts == 0)
        loops = sparse.eye_array(len(counts), format="csr")[idle]
        order = np.argsort(np.append(table.owner, idle), kind="stable")
        self.matrix = sparse.csr_matrix(sparse.vstack([matrix, loops], format="csr")[order])
        self.matrix.indices, self.matrix.indptr = (
            part.astype(np.int32) for part in (self.matrix.indices, self.matrix.indptr)
        )
        self.reward = np.append(table.reward, np.zeros(len(idle)))[order]
        self.state = np.append(table.owner, idle)[order]
        self.first = np.searchsorted(self.state, np.arange(len(counts) + 1))
        self.action = np.arange(len(self.state)) - self.first[self.state]
        self.discount = mdp.discount


def quantecon_settings(model: Arrays) -> Iterator[Setting]:
    def prepare(problem: DiscreteDP, **options: object):
        def run():
            result = problem.solve(epsilon=2 * ERROR, max_iter=10**6, **options)
            return lambda: result.v

        return run

    matrix, action = model.matrix, model.action
    forms = {"": matrix}
    if matrix.nnz > matrix.shape[0] * matrix.shape[1] / 5:
        forms[" dense"] = matrix.toarray()
    for form, chances in forms.items():
        problem = DiscreteDP(model.reward, chances, model.discount, model.state, action)
        problem.solve("mpi", k=1, max_iter=1)  # compiles
        settings = [
            (f"QuantEcon MPI k={k}{form}", partial(prepare, problem, method="mpi", k=k))
            for k in (100, 20, 5, 300, 10, 1000)
        ]
        exact = f"QuantEcon PI{form}", partial(prepare, problem, method="pi")
        # The likely winner goes first, so that the rest are stopped early.
        yield from [exact, *settings] if matrix.shape[1] <= 20_000 else [*settings, exact]


def from_arrays_to_answer(model: Arrays, truth: np.ndarray) -> tuple[float, float, str]:
    """Our time and QuantEcon's from the same arrays, building included, and its best setting."""
    solving, name = _best([quantecon_settings], model, truth)
    chances = model.matrix.toarray() if name.endswith("dense") else model.matrix
    pairs = {"s_indices": model.state, "a_indices": model.action}
    building = _quickest(lambda: DiscreteDP(model.reward, chances, model.discount, **pairs))
    ours = _quickest(
        lambda: bm.solve(bm.from_arrays(chances, model.reward, discount=model.discount, **pairs))
    )
    return ours, solving + building, name


def _quickest(work: Callable[[], object]) -> float:
    first = seconds(work)
    return min(first, seconds(work, QUICK_RUNS - 5)) if first < QUICK else first


def storm_settings(model: Arrays) -> Iterator[Setting]:
    def prepare(storm_model: object, formula: str, method: str, offset: float):
        environment = stormpy.environments.sound()
        solver = environment.solver().min_max()
        solver.method = getattr(stormpy.environments.MinMaxMethod, method)
        solver.precision, solver.relative_termination_criterion = stormpy.Rational(ERROR), False
        question = stormpy.parse_property(formula)

        def run():
            result = stormpy.model_checking(storm_model, question, environment=environment)
            return lambda: offset + np.array(result.get_finite_value_vector(), float)

        return run

    matrix, discount = model.matrix, model.discount
    # The discount as a jump to a goal. Storm wants rewards of one sign for that.
    jump = np.full((matrix.shape[0], 1), 1 - discount)
    jumping = sparse.block_array([[discount * matrix, jump], [None, np.ones((1, 1))]], format="csr")
    least = min(model.reward.min(), 0.0)
    first = np.append(model.first, model.first[-1] + 1)
    with_goal = _storm_model(jumping, first, np.append(model.reward - least, 0.0))
    for method in ("TOPOLOGICAL", "OPTIMISTIC_VALUE_ITERATION", "SOUND_VALUE_ITERATION"):
        name = f"Storm {method.split('_')[0].lower()}"
        yield name, partial(prepare, with_goal, 'Rmax=? [F "goal"]', method, least / (1 - discount))
    plain = _storm_model(matrix, model.first, model.reward)
    formula = f"Rmax=? [Cdiscount={discount}]"
    yield "Storm discounted", partial(prepare, plain, formula, "VALUE_ITERATION", 0.0)


def _storm_model(matrix: sparse.csr_array, first: np.ndarray, reward: np.ndarray) -> object:
    models, size, entries = stormpy.models, len(first) - 1, matrix.tocoo()
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        *matrix.shape, matrix.nnz, has_custom_row_grouping=True, row_groups=size
    )
    builder.add_next_values(*(x.tolist() for x in (*entries.coords, entries.data, first[:-1])))
    labels = models.StateLabeling(size)
    for label, state in (("init", 0), ("goal", size - 1)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    rewards = models.SparseRewardModel[float](optional_state_action_reward_vector=reward.tolist())
    parts = models.SparseModelComponents[float](builder.build(), labels, {"reward": rewards})
    return models.SparseMdp[float](parts)


def mdpsolver_settings(model: Arrays) -> Iterator[Setting]:
    def split(items: list, first: np.ndarray) -> list:
        return [items[begin:end] for begin, end in pairwise(first.tolist())]

    matrix = model.matrix
    lists = {
        "rewards": split(model.reward.tolist(), model.first),
        "tranMatProbs": split(split(matrix.data.tolist(), matrix.indptr), model.first),
        "tranMatColumns": split(split(matrix.indices.tolist(), matrix.indptr), model.first),
    }

    def prepare(**options: object):
        solver = mdpsolver.model()
        solver.mdp(discount=model.discount, **lists)

        def run():
            solver.solve(tolerance=ERROR, makeFinalCheck=False, **options)
            return solver.getValueVector

        return run

    yield "mdpsolver MPI k=10", partial(prepare, parIterLim=10)
    yield "mdpsolver MPI k=100", partial(prepare, parIterLim=100)
    yield "mdpsolver MPI in place", partial(prepare, update="gs", parallel=False)


def best_peer(mdp: bm.MDP, truth: np.ndarray) -> tuple[float, str]:
    """The best time of any setting that reaches `truth`, the values to maximise, and its name."""
    peers = [quantecon_settings, storm_settings][:: -1 if mdp.transitions.terminated.any() else 1]
    return _best([*peers, mdpsolver_settings], Arrays(mdp), truth)


def _best(peers: list[Callable], model: Arrays, truth: np.ndarray) -> tuple[float, str]:
    best = _PATIENCE, "none in time"
    for peer in peers:
        for name, prepare in peer(model):
            result = multiprocessing.Array("d", [np.inf, np.inf], lock=False)
            # A fork's new BLAS threads would slow these, and their loops are Python's to stop.
            attempt = _here if name.endswith("dense") else _in_fork
            attempt(partial(_try, prepare, truth, best[0], result))
            if result[1] <= 1.1 * ERROR:  # the truth has an error of its own
                best = min(best, (result[0], name))
    return best


def _in_fork(work: Callable[[], None]) -> None:
    """The alarm ends the process, whatever compiled code it is in."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()


def _here(work: Callable[[], None]) -> None:
    def stop(*_: object) -> None:
        raise TimeoutError

    usual = signal.signal(signal.SIGALRM, stop)
    with contextlib.suppress(TimeoutError):
        work()
    signal.signal(signal.SIGALRM, usual)


def _try(prepare: Callable, truth: np.ndarray, to_beat: float, result: list[float]) -> None:
    for runs in range(1, QUICK_RUNS + 1):
        run = prepare()
        signal.setitimer(signal.ITIMER_REAL, 1.15 * to_beat + 0.03)
        began = time.perf_counter()
        values = run()
        result[0] = min(result[0], time.perf_counter() - began)
        signal.setitimer(signal.ITIMER_REAL, 0)
        result[1] = np.abs(np.asarray(values())[: len(truth)] - truth).max()
        beaten = runs >= 3 and result[0] > 2 * to_beat
        if beaten or result[0] > 0.5 or (runs >= 3 and result[0] > QUICK):
            break
