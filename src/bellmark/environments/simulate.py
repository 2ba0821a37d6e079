"""`simulate`: a log of a policy at work."""

import logging
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.base.errors import ModelError, brief, check_count, counted
from bellmark.base.messages import Remedy
from bellmark.base.progress import progress
from bellmark.base.random import seeded
from bellmark.environments.adapt import adapt
from bellmark.environments.following import SLICE, Trajectory
from bellmark.environments.model import ModelAdapter
from bellmark.environments.policies import chooser_for
from bellmark.environments.protocol import UNLIMITED, Environment, Step
from bellmark.environments.simulator import INFEASIBLE
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policies.forms import PolicyLike, as_policy
from bellmark.model.policies.table import uniform_policy
from bellmark.model.simulator import Simulator
from bellmark.states.labels import Labels, hashable
from bellmark.states.numbering import number_next, numbered

MAX_ROWS = 100_000_000
_ROW = struct(
    reward=np.float64,
    state=np.int32,
    action=np.int32,
    next_state=np.int32,
    terminated=np.bool_,
    last=np.bool_,
)


@record
class Logger(NamedTuple):
    """Writes a slice of steps in `page`. A simulator's states wait in `rows` for numbers."""

    page: np.ndarray
    clocks: np.ndarray
    rows: np.ndarray
    filled: np.ndarray
    measured: np.ndarray
    amounts: np.ndarray
    """The measures of each step in `page`."""

    def number(self, environment: Environment, state: int) -> int:
        if not self.rows.shape[1]:
            return state
        environment.observe(state, self.rows[self.filled[0]])
        self.filled[0] += 1
        return self.filled[0] - 1

    def before(self, environment: Environment, state: int, pair: int, stage: int) -> None:
        steps = self.clocks[0].steps
        row, earlier = self.page[steps % SLICE], self.page[(steps - 1) % SLICE]
        row.state = earlier.next_state if stage else self.number(environment, state)
        row.action = environment.action(state, pair)

    def gives_up(self, state: int) -> bool:
        return False

    def after(self, environment: Environment, step: Step, age: int) -> None:
        row = self.page[self.clocks[0].steps % SLICE]
        row.reward, row.next_state = step.reward, self.number(environment, step.next_state)
        row.terminated, row.last = step.terminated, step.terminated or step.truncated
        for at in range(len(self.measured)):
            self.amounts[self.clocks[0].steps % SLICE, at] = self.measured[at]


def simulate(
    problem: MDP | Simulator,
    policy: PolicyLike | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> Log:
    """Follow `policy` (by default, act at random) for `episodes` or `steps`, and log it all.

    An episode is cut at the problem's `max_steps`, or else after 100,000 steps or more.

    >>> import bellmark as bm
    >>> len(bm.simulate(bm.problems.grid_4x3(), steps=500, seed=1))
    500
    """
    if not isinstance(problem, MDP | Simulator):
        raise ModelError(f"simulate needs an MDP or a Simulator, not {brief(problem)}.")
    if episodes is None and steps is None:
        raise ModelError(
            Remedy("Say how much to simulate, with {episodes} or {steps}.", episodes=..., steps=...)
        )
    rng = seeded(seed)
    steps = MAX_ROWS + 1 if steps is None else check_count("steps", steps, 1, MAX_ROWS)
    episodes = UNLIMITED if episodes is None else check_count("episodes", episodes, 1, MAX_ROWS)
    if isinstance(problem, MDP) and problem.staged:  # a policy keeps to what each stage offers
        adapter: Any = ModelAdapter(problem)
        policy = uniform_policy(problem.choices) if policy is None else policy
    else:
        adapter = adapt(problem, int(seed), steps=min(steps, 100 * episodes))
    bounded = problem.max_steps or problem.objective.horizon or adapter.can_end is not False
    if steps > MAX_ROWS and not bounded:
        raise ModelError(
            "This problem never ends.",
            Remedy("Give {steps}, or cut its episodes with {max_steps}.", steps=..., max_steps=...),
        )
    if adapter.choices is None:
        adapter.observe_identities(endings=True)
    chooser = chooser_for(None if policy is None else as_policy(policy, problem), adapter)
    trajectory = Trajectory(adapter, chooser, adapter.time_limit, rng)
    rows, amounts, identities = _logged(trajectory, steps, episodes)
    if adapter.choices is None and (barred := rows["reward"] < INFEASIBLE / 1000).any():
        if barred.all():
            raise ModelError("Every step that the policy took was infeasible. Give another.")
        if policy is not None:
            count = counted(int(barred.sum()), "infeasible step")
            logging.getLogger("bellmark").warning(f"The log leaves out the policy's {count}.")
        rows["last"] |= np.roll(barred, -1)
        rows, amounts = rows[~barred], amounts[~barred]
    states = adapter.choices.states if adapter.choices else adapter.labels_of(identities)
    if not (adapter.compiled or states.names):  # NumPy's numbers become Python's
        states = Labels(map(hashable, states))
    columns: Any = {name: rows[name] for name in rows.dtype.names or () if name != "reward"}
    return Log.of(
        states,
        Labels(adapter.actions),
        problem.objective.settings,
        reward=problem.objective.sign * rows["reward"],
        amounts=amounts if amounts.size else None,
        **columns,
    )


def _logged(trajectory: Trajectory, steps: int, episodes: int) -> tuple[np.ndarray, ...]:
    """The rows, their measures, and what identifies each of a simulator's states."""
    adapter = trajectory.adapter
    width = adapter.rows.shape[1]
    page, pages = np.empty(SLICE, _ROW), list[np.ndarray]()
    amounts, measures = np.empty((SLICE, len(adapter.measured))), list[np.ndarray]()
    all_new = width and steps <= MAX_ROWS and episodes == UNLIMITED and adapter.problem.continuous
    numbering, _ = numbered(np.zeros((0, width)), steps * 9 // 8 + 2 * SLICE if all_new else 0)
    with progress("Simulating", min(steps, episodes)) as report:
        while (done := trajectory.steps) < steps and trajectory.episodes < episodes:
            needed = len(numbering.known) + 2 * min(steps - done, SLICE)
            if width and needed >= len(numbering.rows):
                numbering, _ = numbered(numbering.known, 4 * needed)
            known, filled = len(numbering.known), numbering.size.copy()
            log = Logger(page, trajectory.clocks, numbering.rows, filled, adapter.measured, amounts)
            trajectory.advance(log, steps, episodes)
            rows = page[: trajectory.steps - done]
            numbers = number_next(numbering, filled[0] - known)
            for column in (rows["state"], rows["next_state"]) if width else ():
                new = column >= known
                column[new] = numbers[column[new] - known]
            pages.append(rows.copy())
            measures.append(amounts[: len(rows)].copy())
            report(trajectory.steps if steps < episodes else trajectory.episodes)
    if trajectory.steps > MAX_ROWS:
        raise ModelError(
            f"The log passed {MAX_ROWS:,} steps.",
            Remedy("Ask for fewer, or give {max_steps}.", max_steps=...),
        )
    return np.concatenate(pages), np.concatenate(measures), numbering.known
