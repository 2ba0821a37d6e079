"""What each of many episodes of a policy earns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, record, struct
from bellmark.base.progress import progress
from bellmark.environments.following import Trajectory
from bellmark.environments.protocol import UNLIMITED, Environment, Step

SUMS = "value", "score", "early", "middle"
_EPISODE = struct(
    value=np.float64,  # the discounted return
    score=np.float64,  # the plain sum of the rewards
    early=np.float64,  # the part of that from the first `warm_up` steps
    middle=np.float64,  # and from five times as many
    least=np.float64,  # the extremes among the rewards
    most=np.float64,
    discount=np.float64,
    steps=np.int64,
    skipped=np.int64,  # earlier episodes that were over before they began
    terminated=np.bool_,
    won=np.bool_,
)


@record
class Returns(NamedTuple):
    episodes: np.ndarray
    clocks: np.ndarray
    skipped: np.ndarray
    finished: np.ndarray
    warm_up: int
    on_ending: int
    """A callback, or 0."""
    measured: np.ndarray
    sums: np.ndarray
    """For each episode and measure, the `SUMS`."""
    negligible: float
    """An episode stops once the future counts for less."""

    def before(self, environment: Environment, state: int, pair: int, stage: int) -> None:
        pass

    def gives_up(self, state: int) -> bool:
        episode = self.episodes[self.clocks[0].episodes]
        faded = episode.discount < self.negligible and episode.steps > 0
        return faded or (state < len(self.finished) and self.finished[state])

    def after(self, environment: Environment, step: Step, age: int) -> None:
        episode = self.episodes[self.clocks[0].episodes]
        if age == 1:
            episode.discount, episode.skipped = 1.0, self.skipped[0]
            episode.least = episode.most = step.reward
        for at in range(len(self.measured)):
            amount, sums = self.measured[at], self.sums[self.clocks[0].episodes, at]
            sums[0] += episode.discount * amount
            sums[1] += amount
            sums[2] += amount * (age <= self.warm_up)
            sums[3] += amount * (age <= 5 * self.warm_up)
        episode.value += episode.discount * step.reward
        episode.score += step.reward
        episode.least = min(episode.least, step.reward)
        episode.most = max(episode.most, step.reward)
        episode.discount *= step.discount
        episode.steps, episode.terminated = age, step.terminated
        if age <= self.warm_up:
            episode.early = episode.score
        if age <= 5 * self.warm_up:
            episode.middle = episode.score
        if step.terminated:
            episode.won = environment.won(step.next_state)
        if self.on_ending and (step.terminated or step.truncated):
            call_python(self.on_ending)


def play_episodes(
    trajectory: Trajectory,
    count: int,
    warm_up: int = 0,
    finished: np.ndarray | None = None,
    most: int = UNLIMITED,
    common: bool = False,
) -> np.ndarray:
    """A row for each of `count` episodes, in rewards to be maximised, and with its `measures`.

    Nothing more is paid from a `finished` state of a model, so episodes stop there. All play stops
    once an episode has taken the `most` steps. With `common`, each episode has random numbers of
    its own, which are the same whatever the policy.
    """
    played, skipped = np.zeros(count, _EPISODE), trajectory.adapter.skipped
    finished = np.array([] if finished is None else finished, np.bool_)
    reseed = _reseeder(trajectory) if common else None
    measured, timed = trajectory.adapter.measured, trajectory.adapter.objective.duration is not None
    sums, clocks = np.zeros((count, len(measured), len(SUMS))), trajectory.clocks
    measures = measured, sums, np.exp(-20) * timed
    returns = Returns(played, clocks, skipped, finished, warm_up, id(reseed) * common, *measures)
    with progress("Playing episodes", count) as report:
        while (first := trajectory.episodes) < count:
            trajectory.advance(returns, UNLIMITED, count)
            if played[first]["steps"] >= most:
                break
            report(trajectory.episodes)
    if len(measured):
        own = {name: _EPISODE[name] for name in _EPISODE.names or ()}
        wider = np.zeros(count, struct(**own, measures=(float, sums.shape[1:])))
        wider[list(own)], wider["measures"], played = played, sums, wider
    if not skipped[0]:
        return played
    # Those that began in a terminal state earned nothing, and take the place of the last ones.
    episodes, places = np.zeros_like(played), np.arange(count) + played["skipped"]
    episodes["terminated"] = True
    episodes[places[places < count]] = played[places < count]
    return episodes


def _reseeder(trajectory: Trajectory) -> Callable[[], None]:
    """Starts each of the trajectory's streams afresh, from draws that no episode affects."""
    source = np.random.default_rng(trajectory.rng.counter)
    generator = getattr(trajectory.adapter, "generator", None)
    state: Any = generator and generator.bit_generator.state

    def reseed() -> None:
        chance, dice, high, low = source.bit_generator.random_raw(4).tolist()
        trajectory.rng.counter[0], trajectory.dice.counter[0] = chance, dice
        if generator:
            state["state"]["state"] = high << 64 | low
            generator.bit_generator.state = state

    return reseed
