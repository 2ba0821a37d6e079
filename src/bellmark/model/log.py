"""A record of past decisions."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from bellmark.base import words
from bellmark.base.arrays import freeze, number_keys
from bellmark.base.errors import ModelError, check_count, check_number
from bellmark.base.messages import Remedy
from bellmark.model.choices import Choices
from bellmark.model.clusters import find_clusters
from bellmark.model.objective import Objective, Settings
from bellmark.model.per_state import start_probabilities
from bellmark.model.result import Description, Result, ResultTable
from bellmark.model.terms.timing import check_durations
from bellmark.states.labels import Labels
from bellmark.states.space import StateSpace


@dataclass(frozen=True, eq=False)
class RawStates:
    """A binned log's states as they were given, and each row's positions among them."""

    states: Labels
    state: np.ndarray
    next_state: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Log(Result):
    """Steps, episode by episode and in order. Make one with `from_log` or `simulate`.

    `choices` holds only the pairs that were seen, so a state with no action may be terminal or
    merely a place where the record stops. The last row of every episode is `terminated` or
    `truncated`, never both, and no other row is either.
    """

    choices: Choices
    pair: np.ndarray
    """int32, the state-action pair of each row."""
    reward: np.ndarray
    next_state: np.ndarray
    """int32; -1 where an episode's last row does not say."""
    terminated: np.ndarray
    truncated: np.ndarray
    objective: Objective
    given_start: np.ndarray | None = None
    propensity: np.ndarray | None = None
    """The chance that each row's action had of being taken."""
    available: np.ndarray | None = None
    """bool, whether each action was on offer in each row."""
    owner: np.ndarray | None = None
    """A number for whoever each row is about. One owner may have several episodes."""
    raw: RawStates | None = None
    amounts: np.ndarray | None = None
    """A column for each measure."""

    def __post_init__(self) -> None:
        freeze(self.pair, self.reward, self.next_state, self.terminated, self.truncated)
        freeze(self.propensity, self.available, self.owner, self.amounts)

    @classmethod
    def of(
        cls,
        states: Labels,
        actions: Labels,
        settings: Settings,
        *,
        state: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        next_state: np.ndarray,
        terminated: np.ndarray,
        last: np.ndarray,
        propensity: np.ndarray | None = None,
        available: np.ndarray | None = None,
        owner: np.ndarray | None = None,
        raw: tuple[Labels, np.ndarray, np.ndarray] | None = None,
        amounts: np.ndarray | None = None,
    ) -> "Log":
        """From ordered rows of positions. `last` marks where an episode's record stops."""
        if not len(state):
            raise ModelError("The log has no steps. Give at least one.")
        keys, pair = number_keys(np.asarray(state, np.int64) * len(actions) + action)
        ended = np.array(terminated, np.bool_)
        truncated = np.asarray(last, np.bool_) & ~ended
        truncated[-1] = not ended[-1]
        return cls(
            Choices.of(states, actions, *np.divmod(keys, len(actions))),
            pair.astype(np.int32, copy=False),
            np.array(reward, np.float64),
            np.array(next_state, np.int32),
            ended,
            truncated,
            Objective.of(settings),
            propensity=propensity,
            available=available,
            owner=owner,
            raw=RawStates(*raw) if raw else None,
            amounts=amounts,
        ).replace(**settings)

    @property
    def states(self) -> Labels:
        return self.choices.states

    @property
    def state_space(self) -> StateSpace:
        return self.states.space

    @property
    def state_names(self) -> tuple[str, ...]:
        """Those of the state's parts; none for plain labels."""
        return self.states.names

    @property
    def discount(self) -> float:
        return self.objective.discount

    @property
    def measure_names(self) -> tuple[str, ...]:
        return self.objective.measures

    @property
    def measures(self) -> dict[str, np.ndarray]:
        """Each measure's amount in each row."""
        columns = () if self.amounts is None else self.amounts.T
        return dict(zip(self.measure_names, columns, strict=True))

    @property
    def durations(self) -> np.ndarray:
        """The time that each row's step took; 1 if steps are not timed."""
        name = self.objective.duration
        return np.broadcast_to(1.0, len(self)) if name is None else self.measures[name]

    @cached_property
    def state(self) -> np.ndarray:
        """The state of each row."""
        return self.choices.pair_state[self.pair]

    @property
    def action(self) -> np.ndarray:
        """The action of each row."""
        return self.choices.pair_action[self.pair]

    @property
    def unbinned(self) -> RawStates:
        return self.raw or RawStates(self.states, self.state, self.next_state)

    @cached_property
    def first_row(self) -> np.ndarray:
        """Episode `e` owns rows `first_row[e]` to `first_row[e + 1]`."""
        return np.concatenate([[0], 1 + np.flatnonzero(self.terminated | self.truncated)])

    @property
    def episodes(self) -> int:
        return len(self.first_row) - 1

    @property
    def episode(self) -> np.ndarray:
        """The episode of each row."""
        return np.repeat(np.arange(self.episodes, dtype=np.int32), np.diff(self.first_row))

    @property
    def step_numbers(self) -> np.ndarray:
        """How many rows come before each in its episode."""
        return np.arange(len(self)) - self.first_row[self.episode]

    @property
    def begins(self) -> np.ndarray:
        """Which rows begin an episode. If only one step counts, all do."""
        return np.roll(self.terminated | self.truncated, 1) | self.objective.one_step

    @property
    def start(self) -> np.ndarray:
        """The probability of starting in each state: as given, or else as the episodes began."""
        if self.given_start is not None:
            return self.given_start
        began = self.state[self.begins]
        return np.bincount(began, minlength=len(self.states)) / len(began)

    def actions(self, state: Any) -> tuple[Any, ...]:
        """The actions seen in `state`."""
        return self.choices.available(state)

    def replace(self, **changes: Unpack[Settings]) -> "Log":
        """The same steps with another objective or start."""
        objective, start = self.objective.changed(changes), self.given_start
        for name in ("final_values", "max_steps"):
            if changes.get(name) is not None:
                raise ModelError(f"A log takes no {name}. Give it to the model, estimate(log).")
        choices = self.choices.named(changes.get("state_names"))
        if changes.get("start") is not None:
            start = start_probabilities(choices, changes["start"])
        raw = self.raw and dataclasses.replace(
            self.raw, states=self.raw.states.named(changes.get("state_names"))
        )
        if objective.duration is not None:
            check_durations(self.measures[objective.duration], objective)
        return dataclasses.replace(
            self, choices=choices, objective=objective, given_start=start, raw=raw
        )

    def clusters(self, seed: int = 0) -> np.ndarray:
        """Numbers the rows so that those with different numbers may be taken as independent.

        A cluster is an owner, an episode, or a block of a long one. They are numbered at random,
        in a way that the order of the episodes does not affect.
        """
        unit = self.episode if self.owner is None else self.owner
        if self.owner is None and self.episodes == 1 and self.objective.one_step:
            unit = np.arange(len(self))
        raw, actions = self.unbinned, self.choices.actions
        return find_clusters(
            unit, (raw.states, raw.state), (actions, self.action), self.reward, seed
        )

    def split(self, share: float = 0.3, seed: int = 0) -> tuple["Log", "Log"]:
        """Two logs, the second with `share` of the episodes, drawn at random with `seed`.

        An owner's episodes stay together. One long stream is split into blocks.

        >>> train, test = log.split(0.3)  # doctest: +SKIP
        """
        share = check_number("share", share, 0, 1)
        cluster = self.clusters(check_count("seed", seed, 0, 2**64))
        count = int(cluster.max()) + 1
        if not 0 < (held := round(share * count)) < count:
            raise ModelError(
                f"A share of {share:g} of {count:,} leaves one log empty. Give one nearer 0.5."
            )
        return self._keeping(cluster >= held), self._keeping(cluster < held)

    def _keeping(self, rows: np.ndarray) -> "Log":
        columns = "action", "reward", "terminated", "propensity", "available", "owner", "amounts"
        kept = {n: each[rows] for n in columns if (each := getattr(self, n)) is not None}
        last = (self.truncated | ~np.roll(rows, -1))[rows]
        if self.owner is None and self.episodes == 1 and self.objective.one_step:
            last[:] = True
        settings = self.objective.settings
        states, kept["state"], kept["next_state"] = _states_in(self, rows)
        if self.given_start is not None:
            first = np.flatnonzero(self.given_start)
            settings["start"] = dict(
                zip(self.states.take(first), self.given_start[first], strict=True)
            )
        raw = _states_in(self.raw, rows) if self.raw else None
        return Log.of(states, self.choices.actions, settings, **kept, last=last, raw=raw)

    def check_endings(self, valuing: bool = True) -> None:
        """Refuse a log until the user says how its episodes end.

        Steps can be replayed at discount 1 though nothing ends, but `valuing` them needs a total.
        """
        objective = self.objective
        if self.terminated.any() or objective.one_step:
            return
        if valuing and objective.is_total:
            reason = "so there is no total at discount 1"
        elif (self.next_state < 0).all():
            reason = "and no row shows what came next"
        else:
            return
        raise ModelError(
            f"Nothing in the log ends, {reason}. Is an episode's last row an ending or a cut-off?",
            Remedy(
                "For endings, add a terminated column, or give {ends} or the {terminal} states. "
                "For cut-offs, give a {discount} below 1, and log the next state.",
                ends="terminated",
                terminal=...,
                discount=...,
            ),
        )

    def tabulate(self) -> ResultTable:
        """One row per step, in the form that `from_log` reads."""
        raw, actions = self.unbinned, self.choices.actions
        table = ResultTable(
            episode=self.episode if self.owner is None else self.owner,
            state=(raw.states, raw.state),
            action=(actions, self.action),
            reward=self.reward,
            next_state=(raw.states, raw.next_state),
            terminated=self.terminated,
            truncated=self.truncated,
            **self.measures,
        )
        if self.propensity is not None:
            table["propensity"] = self.propensity
        if self.available is not None:
            table["available_actions"] = offer_column(actions, self.available)
        return table

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        return self.tabulate(), dataclasses.asdict(self.objective)

    def fields(self) -> dict[str, Any]:
        return self._named("objective episodes") | {"steps": len(self), "rows": self.tabulate()}

    def facts(self) -> dict[str, str]:
        counts = {"step": len(self), "episode": self.episodes}
        counts = {"decision": len(self)} if self.objective.one_step else counts
        sizes = words.sizes(**counts, state=len(self.states))
        return {"Log": sizes, "Objective": str(self.objective)}

    def describe(self) -> Description:
        ended, total = int(self.terminated.sum()), self.reward.sum()
        paid = f"{total / len(self):.4g} a step, {total / self.episodes:.4g} an episode"
        facts = {"Episodes": f"{ended:,} ended, {self.episodes - ended:,} cut off"}
        facts["Cost" if self.objective.minimize else "Reward"] = paid
        for name, column in self.measures.items():
            facts[f"Measure {words.label(name)}"] = f"{column.mean():.4g} a step"
        return Description("Log", self.facts() | facts, {"": self.tabulate()})

    def __len__(self) -> int:
        return len(self.pair)

    def __repr__(self) -> str:
        return (
            f"Log({len(self):,} steps, {self.episodes:,} episodes, "
            f"{len(self.states):,} states, {self.objective})"
        )


def _states_in(steps: Log | RawStates, rows: np.ndarray) -> tuple[Labels, np.ndarray, np.ndarray]:
    """The states that some rows have, and each row's state and next state among those."""
    both = np.append(steps.state[rows], steps.next_state[rows])
    used, positions = number_keys(np.append(0, both + 1))
    state, next_state = np.split(positions[1:].astype(np.int32) - 1, 2)
    return type(steps.states)(steps.states.subset(used[1:] - 1)), state, next_state


def number_offers(available: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `available`, and each row's position among them."""
    packed = np.ascontiguousarray(np.packbits(available, axis=1))
    keys = packed.view(np.uint8 if packed.shape[1] == 1 else f"V{packed.shape[1]}").ravel()
    _, first, position = np.unique(keys, return_index=True, return_inverse=True)
    return available[first], position


def offer_column(actions: Labels, available: np.ndarray) -> tuple[Labels, np.ndarray]:
    """The actions on offer in each row, separated by |."""
    offers, position = number_offers(available)
    names = ("|".join(map(str, actions.take(np.flatnonzero(each)))) for each in offers)
    return Labels(names), position
