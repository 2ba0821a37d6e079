"""Which of a file's columns plays which role."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import filterfalse

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy, Setting

Columns = Mapping[str, str | Sequence[str] | None]
"""From our name for a column to the user's. None says to do without it, by either name."""

_NUMBER = re.compile(r"-?\d[\d.,]*(e[-+]?\d+)?")
_COSTS = "cost costs loss penalty"
_NAMES = {
    "state": "s st from source origin idstatefrom statefrom fromstate currentstate sourcestate "
    "startstate stateid statename states obs observation observations "
    "condition",
    "action": "a at act idaction actionid actionname actions actiontaken decision choice treatment "
    "advisedaction",
    "next_state": "sp sprime snext st1 to target destination idstateto stateto tostate newstate "
    "statenext stateprime targetstate endstate successor next nextobs nextobservation nextstateid "
    "nextobservations nextstates newobs",
    "probability": "p pr prob proba probabilities chance percent transitionprobability "
    "transitionprob",
    "rate": "rates transitionrate eventrate intensity",
    "reward_rate": "costrate",
    "reward": f"r rt rew rewards payoff profit immediatereward {_COSTS}",
    "terminated": "done dones terminal terminals terminates termination isterminal isdone ended "
    "isterminated finished gameover terminations terminateds",
    "truncated": "truncation istruncated timeout timeouts cutoff censored truncations truncateds "
    "timelimittruncated",
    "episode": "ep epid epsid episodeid episodenumber episodeindex trajectory trajectoryid traj "
    "trial run runid session sessionid",
    "step": "t timestep stepnumber stepid stepindex",
    "time": "date datetime timestamp ts",
    "propensity": "propensities propensityscore pscore actionprob actionprobability",
    "available": "availableactions actionsavailable",
}
_TWO_OR_MORE = ("state", "action", "next_state", "time")
_NO_PART = ("", "state", "action", "reward", "date", "datetime", "timestamp")
INDEX = "index"
"""The header given to a frame's index that has none."""
MEASURE, ACCRUING = "measure ", "rate of "
"""With a measure's name, the roles of its amount and of the rate at which it accrues."""
JSON_MARK = "json_labels"
"""A column of this name lists the columns whose labels are written as JSON."""


@dataclass(frozen=True)
class FileKind:
    """The columns that one kind of file has."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    unheaded: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    """For each width, the columns of a file with no header."""
    measured: bool = False
    """Whether its states are observed, and so may be real numbers or have blanks."""

    @property
    def roles(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)


_OUTCOME = ("state", "action", "next_state", "probability", "reward", "terminated")
TABLE = FileKind(
    "transition table",
    _OUTCOME[:4],
    (*_OUTCOME[4:], "start_probability", "stage"),
    {width: _OUTCOME[:width] for width in (4, 5, 6)},
)
RATES = FileKind(
    "table of rates", (*_OUTCOME[:3], "rate"), (*TABLE.optional[:-1], "reward_rate"), TABLE.unheaded
)
REWARDS = FileKind(
    "table of rewards",
    ("reward",),
    ("state", "action", "next_state"),
    {width: (*_OUTCOME[: width - 1], "reward") for width in (2, 3, 4)},
)
LOG = FileKind(
    "log",
    ("state", "action", "reward"),
    ("next_state", "terminated", "truncated", "episode", "step", "time", "propensity", "available"),
    measured=True,
)
CASES = FileKind("table of cases", (), ("state", "available"), measured=True)
POLICY = FileKind("policy", ("state", "action"), ("probability", "stage"))


@lru_cache(4096)
def plain(header: str) -> str:
    """`header` without its case, spacing and punctuation."""
    text = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w)['′’]\s*$", "prime", text))


def names_cost(header: str) -> bool:
    return _bare(header).removesuffix("rate") in _COSTS.split()


def role_of(header: str, kind: FileKind) -> str | None:
    """The role that `header` is a common name for."""
    known = _roles_by_name(kind.roles)
    return known.get(plain(header)) or known.get(_bare(header))


@cache
def _roles_by_name(roles: tuple[str, ...]) -> dict[str, str]:
    return {name: role for role in roles for name in (plain(role), *_NAMES.get(role, "").split())}


def part_names(positions: Sequence[int], headers: Sequence[str]) -> tuple[str, ...]:
    """What the state's columns call its parts. One that only says "state" gives no name."""
    names = [headers[at] for at in positions]
    if len(names) == 1 and (role_of(names[0], POLICY) == "state" or _is_made_up(names[0])):
        return ()
    taken = {*headers, "state"}  # `part_headers` gives a prefix to a name that would clash
    bare = [name.removeprefix("state_") for name in names]
    names = [
        b if b in taken or b.startswith("next_") else n for n, b in zip(names, bare, strict=True)
    ]
    if len(set(names)) < len(names):
        raise ModelError(f"The state's columns are {_quoted(names)}. Give each once.")
    return tuple(name or f"column_{at + 1}" for name, at in zip(names, positions, strict=True))


def _is_made_up(header: str) -> bool:
    return bool(re.fullmatch(rf"(column_\d+|{INDEX})?", header))


def count_known(row: Sequence[str], kind: FileKind, columns: Columns) -> int:
    """How many columns `row` would identify if it were the header. Our own names count twice."""
    given = {plain(name) for names in columns.values() for name in listed_names(names)}
    if not any(map(str.isdigit, given)):  # a wide matrix is nearly all numbers, which name nothing
        row = [*filterfalse(_NUMBER.fullmatch, row)]
    known = {plain(cell) if plain(cell) in given else role_of(cell, kind) for cell in row}
    return len(known - {None}) + len({*map(plain, row)} & {*map(plain, kind.roles)})


def names_present(columns: Columns, headers: Sequence[str]) -> Columns:
    """Those of one file's `columns` that another file, with these `headers`, also has."""
    known = {*map(plain, headers), *map(_bare, headers)}
    return {
        role: names
        for role, names in columns.items()
        if all({plain(name), _bare(name)} & known for name in listed_names(names))
    }


def assign(
    headers: Sequence[str], kind: FileKind, columns: Columns, source: str, idle: Sequence[str]
) -> dict[str, list[int]]:
    """The positions of the columns that play each role. The `idle` ones cannot be a state."""
    strange = columns.keys() - kind.roles
    aside = {name: header_for(name, headers) for name in strange if not columns[name]}
    columns = {**columns, **aside}  # a column that is set aside by its own header gets no role
    for role in (name for name in strange if not aside.get(name)):
        raise ModelError(
            f"A {kind.name} has no column for {role!r}.",
            Remedy("In {columns}, map from {} to your names.", ", ".join(kind.roles), columns=...),
        )
    roles = {
        role: [position_of(name, headers, source) for name in listed_names(names)]
        for role, names in columns.items()
    }
    for role in kind.roles:
        if role not in roles:
            taken = {position for positions in roles.values() for position in positions}
            free = {at: name for at, name in enumerate(headers) if at not in taken}
            state = [headers[at] for at in roles.get("state", [])]
            found = _successors(state, free) if role == "next_state" else []
            roles[role] = found or _recognise(role, free, kind, source)
        if len(roles[role]) > 1 and role not in (*_TWO_OR_MORE, "episode"):
            one = Remedy("Name just one in {columns}.", columns=...)
            raise ModelError(f"The {role} is one column.", one)
    missing = [role for role in kind.required if not roles[role]]
    taken = {position for positions in roles.values() for position in positions}
    others = [name for at, name in enumerate(headers) if at not in taken and name not in idle]
    if missing == ["state"] and kind.measured and not roles["next_state"]:
        if others and "state" not in columns:
            raise ModelError(
                f"{source} has no column called state.",
                Remedy(
                    "Name those that were known when the action was chosen, from {}, or give {}.",
                    Setting("columns", {"state": others[:30]}),
                    Setting("columns", {"state": None}),
                ),
            )
        missing = []
    if missing:
        raise ModelError(
            f"{source} has no column for the {' or '.join(missing)} of a {kind.name}. "
            f"Its columns are {_quoted(headers)}.",
            Remedy("Say which is which, as in {columns}.", columns={missing[0]: ...}),
        )
    return {role: roles[role] for role in kind.roles if roles[role]}


def _recognise(role: str, free: dict[int, str], kind: FileKind, source: str) -> list[int]:
    found = [at for at, name in free.items() if role_of(name, kind) == role]
    if role == "time":
        return sorted(found, key=lambda at: _bare(free[at]) != "date")
    if role == "state" and all(_bare(free[at]) != "state" for at in found):
        twinned = with_twins(free)
        if twinned and set(found) <= set(twinned):
            return twinned
    if role == "state" and not found and not kind.measured and INDEX in free.values():
        keyed = kind == REWARDS and any(
            role_of(n, kind) not in (None, "reward") for n in free.values()
        )
        found = [at for at, name in free.items() if name == INDEX and not keyed]
    if role == "state" and not found:
        parts = [at for at, name in free.items() if _is_state_part(name, kind)]
        # state_1 and state_2 may be a state and the next one.
        return parts if len(parts) > 1 and {free[at][-1] for at in parts} != {"1", "2"} else []
    found = [at for at in found if _bare(free[at]) == plain(role)] or found
    if len(found) > 1:
        raise ModelError(
            f"In {source}, the {role} could be any of {_quoted([free[at] for at in found])}.",
            Remedy("Give them different names, and choose with {columns}.", columns={role: ...}),
        )
    return found


def with_twins(headers: dict[int, str]) -> list[int]:
    """The columns that are parts of a state, to judge by a `next_age` beside `age`."""
    names = set(map(plain, headers.values()))
    parts = {at: plain(name) for at, name in headers.items() if _bare(name) not in _NO_PART}
    return [at for at, name in parts.items() if {f"next{name}", f"{name}next"} & names]


def _is_state_part(header: str, kind: FileKind) -> bool:
    prefixed = re.match(r"(state|obs|observation)[ _.]\w", header, re.IGNORECASE)
    return bool(prefixed) and not role_of(header, kind) and "next" not in plain(header)


def _successors(state: list[str], free: dict[int, str]) -> list[int]:
    """The columns named after those of the state, as `next_age` is after `age`."""
    exact = {name: at for at, name in free.items()}
    positions = {plain(name): at for name, at in exact.items()}
    for pattern in ("next{}", "{}next", "new{}", "{}after", "{}prime"):
        names = [pattern.format(plain(name)) for name in state]
        if all(name in positions for name in names):
            return [exact.get(f"next_{a}", positions[b]) for a, b in zip(state, names, strict=True)]
    return []


def position_of(name: str, headers: Sequence[str], source: str) -> int:
    """The header that the user means by `name`, which may lack its case, spacing or unit."""
    if headers.count(name) == 1:  # quickly, since thousands of columns may each be named
        return headers.index(name)
    for spell in (str, plain, _bare):
        found = [at for at, header in enumerate(headers) if spell(header) == spell(name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise ModelError(f"{source} has {len(found)} columns named {name!r}. Rename one.")
    raise ModelError(f"{source} has no column {name!r}. Choose from {_quoted(headers)}.")


def header_for(part: str, headers: Sequence[str]) -> str | None:
    """The header of the column that holds a part of the state, if there is one."""
    spelled = ((spell, name) for spell in (str, plain, _bare) for name in (f"state_{part}", part))
    return next((h for spell, name in spelled for h in headers if spell(h) == spell(name)), None)


@lru_cache(4096)
def _bare(header: str) -> str:
    """`plain`, without a unit in brackets."""
    return plain(re.sub(r"[(\[（].*[)\]）]\s*$", "", header))


def listed_names(names: str | Sequence[str] | None) -> list[str]:
    if isinstance(names, list | tuple):
        return list(map(str, names))
    return [] if names in (None, "") else [str(names)]


def _quoted(headers: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in headers[:30]) + ", ..." * (len(headers) > 30)
