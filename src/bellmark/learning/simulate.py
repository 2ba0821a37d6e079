"""`simulate`: a log of a policy at work."""

import dataclasses
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np

from bellmark._jit import record, struct
from bellmark.base.errors import ModelError, check_count
from bellmark.base.progress import progress
from bellmark.learning.agent import Agent
from bellmark.learning.learner import UNLIMITED, Job
from bellmark.learning.loop import Step
from bellmark.learning.loop_learner import LoopLearner
from bellmark.learning.rollouts import play_episode
from bellmark.learning.running.session import LoopSession
from bellmark.learning.space import Space
from bellmark.learning.tabular.space import TableSpace
from bellmark.learning.worlds.model import model_host
from bellmark.learning.worlds.staged import staged_pairs
from bellmark.model.labels import Labels, as_label, hashable
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings
from bellmark.model.policy import Policy, PolicyLike, as_policy, uniform_policy
from bellmark.model.simulator import Simulator

MAX_ROWS = 100_000_000
_MOST_EMPTY_EPISODES = 10_000
_ROW = struct(
    reward=np.float64, pair=np.int32, next_state=np.int32, terminated=np.bool_, last=np.bool_
)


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
    """
    if not isinstance(problem, MDP | Simulator):
        raise ModelError(f"simulate needs an MDP or a Simulator, not {problem!r}.")
    if episodes is None and steps is None:
        raise ModelError("Say how much to simulate, with episodes= or steps=.")
    job = Job(
        check_count("seed", seed, 0, 2**64),
        MAX_ROWS + 1 if steps is None else check_count("steps", steps, 1, MAX_ROWS),
        UNLIMITED if episodes is None else check_count("episodes", episodes, 1, MAX_ROWS),
        _at_random(problem) if policy is None else as_policy(policy),
    )
    columns = _run_model(problem, job) if isinstance(problem, MDP) else _run_simulator(problem, job)
    return Log.of(settings=cast(Settings, dataclasses.asdict(problem.objective)), **columns)


def _at_random(problem: MDP | Simulator) -> Policy:
    if isinstance(problem, MDP):
        return uniform_policy(problem.choices)

    def evenly(state: Any) -> dict[Any, float]:
        offered = dict.fromkeys(problem.actions(state))  # an action may be listed twice
        return dict.fromkeys(offered, 1 / len(offered))

    return Policy(evenly)


@record
class Scribe(NamedTuple):
    rows: np.ndarray

    def learn(self, agent: Agent, step: Step) -> bool:
        row = self.rows[agent.clock[0].steps % len(self.rows)]
        row.pair, row.reward, row.next_state = step.pair, step.reward, step.next_state
        row.terminated, row.last = step.terminated, step.terminated or step.truncated
        return True


@dataclass(frozen=True, kw_only=True)
class _Logger(LoopLearner):
    def rule(self, space: Space) -> Scribe:
        return Scribe(np.empty(2**16, _ROW))


def _run_model(mdp: MDP, job: Job) -> dict[str, Any]:
    if job.steps > MAX_ROWS and not (
        mdp.max_steps or mdp.objective.horizon or model_host(mdp).can_end
    ):
        raise ModelError(
            "This problem never ends. Give steps=, or cut its episodes with "
            "problem.replace(max_steps=...)."
        )
    space = TableSpace(mdp, job, per_state=True, initial=None)
    space.restart_after = UNLIMITED
    session = LoopSession(_Logger(alpha=0), space)
    page, pages, done = cast(Scribe, session.rule).rows, list[np.ndarray](), 0
    with progress("Simulating", min(job.steps, job.episodes)) as report:
        while done < job.steps and done == len(pages) * len(page):
            totals = session.advance(min(job.steps, done + len(page)), job.episodes)
            pages.append(page[: totals.steps - done].copy())
            done = _checked_size(totals.steps)
            report(done if job.steps < job.episodes else totals.episodes)
    rows, choices = np.concatenate(pages), mdp.choices
    pair, next_state = rows["pair"], rows["next_state"]
    if mdp.objective.horizon:
        unstaged = np.empty(space.pair_room, np.int32)
        unstaged[staged_pairs(choices, space.stages)] = np.arange(choices.pair_count)
        pair, next_state = unstaged[pair], next_state // space.stages
    return {
        "states": choices.states,
        "actions": choices.actions,
        "state": choices.pair_state[pair],
        "action": choices.pair_action[pair],
        "reward": mdp.objective.sign * rows["reward"],
        "next_state": next_state,
        "terminated": rows["terminated"],
        "last": rows["last"],
    }


def _run_simulator(simulator: Simulator, job: Job) -> dict[str, Any]:
    assert job.policy is not None
    simulator, rng = simulator.fork(), np.random.default_rng(job.seed)
    states: dict[Any, int] = {}
    actions: dict[Any, int] = {}
    rows: list[tuple[Any, ...]] = []

    def number(known: dict[Any, int], label: Any) -> int:
        return known.setdefault(as_label(hashable(label)), len(known))

    with progress("Simulating", min(job.steps, job.episodes)) as report:
        for episode in range(job.episodes):
            if episode == _MOST_EMPTY_EPISODES and not rows:
                raise ModelError("reset gives only states that have no actions. Start elsewhere.")
            for move in islice(play_episode(simulator, job.policy, rng), job.steps - len(rows)):
                here, action = number(states, move.state), number(actions, move.action)
                rows.append((here, action, move.reward, number(states, move.next_state), *move[4:]))
            if _checked_size(len(rows)) == job.steps:
                break
            report(len(rows) if job.steps < job.episodes else episode)
    names = "state", "action", "reward", "next_state", "terminated", "last"
    columns = {name: np.array([row[at] for row in rows]) for at, name in enumerate(names)}
    return {"states": Labels(states), "actions": Labels(actions), **columns}


def _checked_size(rows: int) -> int:
    if rows > MAX_ROWS:
        raise ModelError(f"The log passed {MAX_ROWS:,} steps. Ask for fewer, or set max_steps.")
    return rows
