"""Trying the greedy policy now and then, to keep the best one."""

import math
from typing import Any

from bellmark.environments.protocol import NONE
from bellmark.learning.neural.network import Numbers
from bellmark.learning.neural.play import Players, Rules

_FEWEST_EPISODES = 5
_TRIAL_SHARE = 0.1
"""A trial lasts at least this part of all the steps that validation may have taken so far."""
_PATIENCE = 2_000
"""A trial's episode may last this long even if the trial is shorter."""
_STALE = 2
"""Trials are ignored once there has been this many times as much training as at the last."""
_RETRIAL = 1.5
"""A bar that blocks newcomers is renewed once trials are this much longer than its own."""
_NEGLIGIBLE = 1e-3
"""An episode stops once the discount has shrunk its rewards this far."""
_SAVED = (
    "bar",
    "evidence",
    "blocking",
    "length",
    "steps_before",
    "episodes_before",
    "trained",
    "judged",
)


class Validator:
    """Holds trials in a copy of its own, using about `share` of all steps.

    A trial sets a bar one standard error below its mean discounted return. The latest policy to
    clear the highest bar is kept: later ones have learned more, so chance should not unseat them.
    A bar from a short trial may itself be chance, so the kept policy is tried again to renew it.
    """

    def __init__(self, players: Players, rules: Rules, share: float) -> None:
        self.players, self.share = players, share
        last_step = max(players.adapter.objective.step_discount, 0.1)
        self.rules = rules._replace(shortest=0, faded=_NEGLIGIBLE / last_step)
        self.first_chance = players.seats.chance.counter.copy()
        self.candidate: Numbers | None = None
        self.kept: Numbers | None = None
        self.bar, self.length = -math.inf, 0
        self.evidence, self.blocking = 0, False  # the steps behind the bar; if the last failed it
        self.steps_before, self.episodes_before = 0, 0
        self.trained, self.judged = 0, 0  # the training behind the candidate, and the last judged

    def consider(self, numbers: Numbers, training_steps: int) -> bool:
        """Begin a trial of `numbers`, if validation is within its share, and say if so."""
        players = self.players
        allowance = self.share * (training_steps + players.steps)
        if players.steps + _TRIAL_SHARE * allowance < allowance:
            self.candidate, self.length = numbers, math.ceil(_TRIAL_SHARE * allowance)
            self.steps_before, self.episodes_before = players.steps, players.episodes
            self.trained = training_steps
            if self.blocking and self.length >= _RETRIAL * self.evidence:
                self.candidate, self.bar = self.kept, -math.inf
            players.tally["worth"] = players.tally["worth_squared"] = players.tally["cuts"] = 0
            players.seats.chance.counter[:] = self.first_chance  # common random numbers
        return self.candidate is not None

    def best(self, latest: Numbers, training_steps: int) -> Numbers:
        """Long episodes make trials rare in a short run, and the last may be too old to matter."""
        return self.kept if self.kept and training_steps <= _STALE * self.judged else latest

    def play(self, steps: int, episodes: int) -> None:
        """Go on with the trial, within these limits, and judge it if it ends."""
        assert self.candidate is not None
        players = self.players
        limit = min(self.rules.time_limit, max(self.length, _PATIENCE))
        left = self.steps_before + self.length - players.steps
        within = (min(steps, left), episodes) if left > 0 else (steps, 1)
        players.play(self.candidate, self.rules._replace(time_limit=limit), *within)
        if (
            players.steps - self.steps_before < self.length
            or players.seats.clocks["state"][0] != NONE
        ):
            return
        unfinished = limit < self.rules.time_limit and players.tally["cuts"] > 0
        count = players.episodes - self.episodes_before
        if count >= _FEWEST_EPISODES or unfinished:
            self._judge(count, unfinished)

    def _judge(self, count: int, unfinished: bool) -> None:
        mean = float(self.players.tally["worth"]) / count
        variance = max(0.0, float(self.players.tally["worth_squared"]) / count - mean * mean)
        self.blocking = mean < self.bar
        if not self.blocking:
            self.kept = self.candidate
        bar = mean - math.sqrt(variance / max(1, count - 1)) - 1e-9 * abs(mean)
        # An episode that was losing when we gave up on it would have lost more.
        if bar > self.bar and not (unfinished and mean < 0):
            self.bar, self.evidence = bar, self.players.steps - self.steps_before
        self.candidate, self.judged = None, self.trained

    def snapshot(self) -> dict[str, Any]:
        return {
            "players": self.players.snapshot(),
            "networks": [each and list(each) for each in (self.candidate, self.kept)],
            **{name: getattr(self, name) for name in _SAVED},
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.players.restore(snapshot["players"])
        self.candidate, self.kept = (each and Numbers(*each) for each in snapshot["networks"])
        for name in _SAVED:
            setattr(self, name, snapshot[name])
