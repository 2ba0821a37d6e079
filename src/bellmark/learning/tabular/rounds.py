"""Exploring by a counted model, which is solved before each round of steps.

In a *hopeful* round each pair earns a bonus for the doubt about it, as in MBIE-EB (Strehl and
Littman, 2008). A *curious* round ignores rewards and seeks what is least known, as E³ does (Kearns
and Singh, 2002), since no bonus can stand for a reward that has yet to be seen.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import lean_kernel, record, struct
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.learner import Totals
from bellmark.learning.restarts import restart_is_due
from bellmark.learning.running.session import LoopSession
from bellmark.learning.tabular.counted_model import CountedModel, CountedPlan, best_values, surprise
from bellmark.learning.tabular.counts import END, Counts, new_counts

_SHORTEST_ROUND = 8
_CURIOUS_EVERY, _HOPEFUL_EVERY = 8, 4  # rounds, at the least
_TRIES_TO_COVER = 200  # for each pair on average, before which some are bound to be little known

_ROUND = struct(
    number=np.int64,
    end=np.int64,  # the step at which to plan again
    curious=np.bool_,
    known=np.int64,  # how many states had been acted in when it began
    grew=np.int64,  # the step by which their number last rose by a hundredth
    discount=np.float64,
    charge=np.float64,  # for each unit of time, where steps are timed
    ceiling=np.float64,  # what a new state is hoped to be worth
    at_start=np.float64,  # the mean hope there
    bonus=np.float64,  # the usual one, at a single try
)
_OUTSET = struct(patience=np.int64, value=np.float64)


@record
class Counting(NamedTuple):
    """The agent's values are hopes less the round's ceiling, so that a new cell is the best."""

    counts: Counts
    rewards: np.ndarray
    """The least and greatest of each pair."""
    starts: np.ndarray
    """How many episodes began in each state."""
    limits: np.ndarray
    """Whether a time limit has cut an episode on reaching each state."""
    values: np.ndarray
    """Each state's in the last plan, with no optimism."""
    round: np.ndarray
    bonuses: np.ndarray
    """Each pair's bonus at a single try, less the usual one."""

    def learn(self, agent: Any, step: Step) -> bool:
        roomy = self.counts.remember(step)
        age = agent.clock[0].age
        if step.truncated and not agent.explorer.gives_up(agent, step.state, age):
            self.limits[step.next_state] = True
        if age == 1:
            self.starts[step.state] += 1
            self.round[0].at_start += 0.1 * (agent.values.best(step.state) - self.round[0].at_start)
        tries = self.counts.trials[step.pair].count
        if tries == 1 or step.reward < self.rewards[step.pair, 0]:
            self.rewards[step.pair, 0] = step.reward
        if tries == 1 or step.reward > self.rewards[step.pair, 1]:
            self.rewards[step.pair, 1] = step.reward
        if tries >= agent.values.cells[step.pair].visits:
            self.back_up(agent, step.state, step.pair, tries)
        return roomy

    def back_up(self, agent: Any, state: int, pair: int, tries: int) -> None:
        """So that a hope fades as it is tried, and not only at the next plan."""
        hopes, now = agent.values, self.round[0]
        afterward = now.ceiling + now.at_start if now.curious else 0.0
        total, links, number = 0.0, 0, self.counts.trials[pair].first_link
        while number != END:
            link = self.counts.links[number]
            reward = 0.0 if now.curious else link.reward - now.charge * link.duration
            later = afterward if link.terminated else now.ceiling + hopes.best(link.next_state)
            total += link.count * (reward + now.discount * later)
            links, number = links + 1, link.sibling
        # The cell's count says when the next is due, so that a step reads half a link or so.
        hopes.cells[pair].visits = tries + min(2 * links, tries // 8)
        fading = surprise(float(tries)) if now.curious else 1 / math.sqrt(tries)
        hope = total / tries + (now.bonus + self.bonuses[pair]) * fading - now.ceiling
        hopes.add(state, pair, min(hope, -1e-9 * now.bonus) - hopes.value(state, pair))


def new_counting(space: Any) -> Counting:
    states, pairs = space.state_room, space.pair_room
    tallies = new_counts(space), np.zeros((pairs, 2)), np.zeros(states, np.int64)
    return Counting(
        *tallies, np.zeros(states, np.bool_), np.zeros(states), np.zeros(1, _ROUND), np.zeros(pairs)
    )


@record
class Hopeful(NamedTuple):
    """Greedy. Once its patience is up, it starts over unless it is better off than at the start."""

    outset: np.ndarray

    def choose(self, agent: Agent, state: int) -> int:
        return agent.values.greedy(state, agent.rng)

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        if age == 1 and self.outset[0].value < np.inf:
            self.outset[0].value += 0.1 * (agent.values.best(step.state) - self.outset[0].value)

    def gives_up(self, agent: Agent, state: int, age: int) -> bool:
        overdue = restart_is_due(age, self.outset[0].patience, agent.clock[0].episodes)
        return overdue and agent.values.best(state) < self.outset[0].value


def new_hopeful() -> Hopeful:
    return Hopeful(np.array([(_SHORTEST_ROUND, np.inf)], _OUTSET))


class RoundSession(LoopSession):
    """`learner` is a `ModelBased`."""

    def counted(self) -> CountedModel:
        return CountedModel(self.space, self.rule.counts, self.rule)

    def is_covered(self, model: CountedModel) -> bool:
        """Whether little is left to find: new states have long been rare, and so are surprises."""
        now = self.rule.round[0]
        grew = model.known.sum() > 1.01 * now["known"] > 0 or self.clock["steps"] < 3 * now["grew"]
        return not grew and model.is_covered

    def advance(self, steps: int, episodes: int) -> Totals:
        if self.space.adapter.dictates or self.space.job.policy is not None:
            return super().advance(steps, episodes)
        while True:
            if (done := int(self.clock["steps"])) >= max(self.rule.round["end"][0], 1):
                self._begin_round(done)
            totals = super().advance(min(steps, max(int(self.rule.round["end"][0]), 1)), episodes)
            if totals.steps >= steps or totals.episodes >= episodes:
                return totals

    def _begin_round(self, steps: int) -> None:
        now, model = self.rule.round[0], self.counted()
        now["number"] += 1
        curiosity = self._curiosity(model, steps)
        growth = 1000 ** (1 / (self.learner.planning or 1))
        if curiosity:
            plan, bonuses, usual = model.curiosity, np.zeros(len(model.pairs)), 1.0
            patience = 100 if self.clock["endings"] else 4  # episodes that end are left to do so
        else:
            plan, bonuses, usual = self._hopeful_plan(model, steps)
            patience = max(4, int(0.25 / (1 - plan.table.discount)))  # values count from the start
        q, values = plan.table.backup(plan.values)[: len(bonuses)], plan.values[: len(model.known)]
        ceiling, known = q.max() + usual, model.known.sum()
        at_start = model.mdp.start @ values - ceiling
        beyond = -ceiling if model.is_total and not curiosity else at_start
        untried = np.select([model.known, model.beyond], [values + usual - ceiling, beyond]).repeat(
            model.offered
        )
        hopes: Any = self.agent.values
        hopes.cells["value"][: len(untried)] = untried
        hopes.cells["value"][model.pairs] = q - ceiling
        _rank(hopes, len(values))
        self.rule.bonuses[model.pairs] = bonuses
        now["end"] = max(steps + _SHORTEST_ROUND, steps * growth ** (curiosity or 1))
        now["grew"] = steps if known > 1.01 * now["known"] else now["grew"]
        now["curious"], now["known"], now["discount"] = curiosity > 0, known, plan.table.discount
        now["ceiling"], now["bonus"] = ceiling, usual
        now["at_start"] = at_start
        self.agent.explorer.outset[0] = patience, at_start if curiosity else np.inf

    def _curiosity(self, model: CountedModel, steps: int) -> float:
        """How much of a round to give it now. It gets every other one while much is unknown."""
        now = self.rule.round[0]
        finding = model.known.sum() > 1.05 * now["known"]
        if not np.ptp(model.mdp.transitions.reward):  # there is nothing yet to hope for
            return 1.0
        if now["curious"] and not (finding and now["number"] % _HOPEFUL_EVERY):
            return 0.0
        if now["number"] % _CURIOUS_EVERY and self.is_covered(model):
            return 0.0
        return 1.0 if finding else min(max(steps / len(model.pairs) / _TRIES_TO_COVER, 0.2), 1.0)

    def _hopeful_plan(
        self, model: CountedModel, steps: int
    ) -> tuple[CountedPlan, np.ndarray, float]:
        """With it come the bonuses at a single try, less the usual one, and then that."""
        objective, tries, charge = self.space.objective, model.tries, model.charge()
        discount = objective.discount**model.mean_duration
        if discount == 1:  # bonuses need one, and it fades away as the run goes on
            discount = 1 - 1 / max(100, math.sqrt(steps), 100 * (objective.horizon or 0))
        table = model.table._replace(discount=discount)
        table = table.paying(table.reward - charge * model.mdp.transitions.means(model.durations))
        aim = 0.01 * _usual(table.reward, 1.0)
        values = best_values(table, aim, model.guess)
        self.rule.values[: len(values) - 1], self.rule.round["charge"] = values[:-1], charge
        targets = model.targets(values, discount, charge)
        q, errors = model.errors(targets)
        # Only the final policy matters, so hopes grow faster than those that keep regret low.
        boldness = 0.5 * self.learner.optimism * (steps / len(tries)) ** 0.25
        unseen = 0.05 * boldness**2  # tries that are imagined to have turned out as well as any
        bonuses = boldness * errors + unseen / (unseen + tries) * (
            model.utmost(targets, 1).max() - q
        )
        table = table.paying(table.reward + bonuses)
        usual = _usual(bonuses := bonuses * np.sqrt(tries), aim)
        return CountedPlan(table, best_values(table, aim, values)), bonuses - usual, usual


def _usual(amounts: np.ndarray, otherwise: float) -> float:
    """A size that a few huge penalties do not sway."""
    sizes = np.abs(amounts[amounts != 0])
    return float(np.partition(sizes, at := len(sizes) // 4)[at]) if len(sizes) else otherwise


@lean_kernel
def _rank(table: Any, states: int) -> None:
    for state in range(states):
        if table.first_pair[state] < table.first_pair[state + 1]:
            table.rank(state)
