"""`save` and `load`."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.files import PathLike
from bellmark.base.messages import Message, Remedy, Setting
from bellmark.model.policies.policy import Policy
from bellmark.model.simulator import Simulator
from bellmark.storage.archive import damaged, newer, read_archive, write_archive
from bellmark.storage.codec import Decoder, Encoder, Unknown, Unstorable
from bellmark.storage.migrations import up_to_date
from bellmark.storage.recipes import recipe_for
from bellmark.storage.schema import fields_of, tag_of
from bellmark.storage.soundness import is_sound

_OF_SIMULATOR = {name: name for name in ("reset", "step", "available", "won", "final_values")}
_OF_SIMULATOR |= {"fallback": "available", "chance": "chance"}


def save(thing: Any, path: PathLike) -> None:
    """Write a model, log, policy, solution, run or study at exactly `path`, all or nothing.

    A file holds no code. A user's function or simulator inside `thing` is left out, with a
    warning that says how to give it back to `load`.

    >>> bm.save(bm.solve(bm.problems.forest()), "forest.solution")
    """
    kind = _kind(thing)
    writer = _FileEncoder()
    try:
        value = writer.encode(_with_storable_state(thing, path))
    except Unstorable as error:
        raise Unstorable(f"Cannot save to {path}. {error}") from None
    write_archive(path, {"kind": kind, "objects": writer.objects, "value": value}, writer.arrays)
    if writer.left_out:
        names = list(dict.fromkeys(map(_keyword, writer.left_out)))
        lost = " or ".join(names)
        logging.getLogger("bellmark").warning(
            Message(
                f"A file holds no code, so {path} has the results without your {lost}.",
                _giving_back("To go on from it,", names),
            )
        )


def load(path: PathLike, **parts: Any) -> Any:
    """What `save` wrote at `path`.

    `parts` gives back what the file could not hold, under the names that `save` reported: such as
    `problem=` for a user's simulator or a model with no table, or `features=` for a function.

    >>> bm.save(bm.solve(bm.problems.forest()), "forest.solution")
    >>> bm.load("forest.solution").action(0)
    'wait'
    """
    thing, wanted = _read(path, parts)
    # A model with no table needs its step back only if it was too large for the file to hold.
    spare = set() if getattr(parts.get("problem"), "stored", True) else {"problem"}
    for name in parts.keys() - wanted - spare:
        lacks = ", ".join(sorted(wanted)) or "nothing"
        raise ModelError(Remedy("{} does not need {}. It lacks {}.", path, Setting(name), lacks))
    return thing


def lacking(path: PathLike) -> set[str]:
    """The keywords by which `load` would take back what the file could not hold."""
    return _read(path, {})[1]


def _read(path: PathLike, parts: Mapping[str, Any]) -> tuple[Any, set[str]]:
    manifest, arrays = read_archive(path)
    if manifest.get("kind") == "checkpoint":
        raise ModelError(
            f"{path} is a checkpoint. Repeat the call that made it, then save the result."
        )
    try:
        manifest, arrays = up_to_date(manifest, arrays)
        reader = _FileDecoder(arrays, parts)
        thing = reader.read(manifest)
        _kind(thing)
    except Unknown as error:
        raise newer(path, f"holds the unknown {error}") from error
    except _WrongPart:
        raise
    except Exception as error:
        raise damaged(path, error) from error
    return thing, reader.wanted


def _kind(thing: Any) -> str:
    """The tag of something that is worth a file of its own."""
    recipe = recipe_for(thing)
    if isinstance(thing, Simulator) and recipe is None:
        raise Unstorable(
            f"{thing!r} is code, which a file cannot hold. Save a run or a policy from it, or a "
            "log from simulate."
        )
    tag = recipe[0] if recipe else tag_of(thing.__class__)
    if isinstance(thing, Policy) and (tag is None or thing.is_code):
        raise Unstorable(
            "This policy is code, which a file cannot hold. Save its choices instead: "
            "Policy({state: policy.probabilities(state) for state in states})."
        )
    if tag is None:
        raise Unstorable(
            "save takes a model, log, policy, solution, run or study, and then a path. "
            f"It was given a {type(thing).__name__}."
        )
    return tag


def _with_storable_state(thing: Any, path: PathLike) -> Any:
    """What a run found is worth keeping, even where it could not be continued."""
    if tag_of(type(thing)) != "Run":
        return thing
    try:
        Encoder().encode(thing.snapshot)
    except Unstorable as error:
        _FileEncoder().encode(thing.estimates)  # if these fail too, there is nothing to warn of
        logging.getLogger("bellmark").warning("The run in %s cannot be continued. %s", path, error)
        return dataclasses.replace(thing, snapshot=None)
    return thing


def _keyword(part: str) -> str:
    """The keyword of `load` that gives `part` back."""
    return "problem" if part in _OF_SIMULATOR else part


def _giving_back(opening: str, names: list[str]) -> Remedy:
    both = "name the problem itself, with this file as --learner or --policy"
    ways = (both if name == "problem" else f"give {{{at}}} again" for at, name in enumerate(names))
    remedy = Remedy(
        f"{opening} use load(path, {', '.join(['{}...'] * len(names))}).", *map(Setting, names)
    )
    return remedy.as_command(f"{opening} {', and '.join(ways)}.")


class _Lacking(ModelError, AttributeError):
    """A part that was left out has been used."""


class _WrongPart(ModelError):
    pass


@dataclasses.dataclass(frozen=True)
class LeftOut:
    """Stands in for what a file could not hold, and says how to give it back if it is used."""

    part: str

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        name = _keyword(self.part)
        raise _Lacking(
            f"This needs your {name}, which a file cannot hold.", _giving_back("So", [name])
        )

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute == "part":  # while it is being copied
            raise AttributeError(attribute)
        self()


class _FileEncoder(Encoder):
    def __init__(self) -> None:
        super().__init__()
        self.left_out: list[str] = []

    def form(self, value: Any, field: str) -> Any:
        if recipe := recipe_for(value):
            return self.object(value, *recipe)
        if isinstance(value, Simulator):
            return self.object(value, "Simulator", fields_of(value, "Simulator"))
        if tag_of(type(value)) == "UnstoredMDP" and value.is_small():  # a table needs no code
            return super().form(value.table, field)
        return super().form(value, field)

    def foreign(self, value: Any, field: str) -> Any:
        # The user's own learners, policies and schedules are code too. Anything else is a label.
        extends = any(base.__module__.startswith("bellmark.") for base in type(value).__mro__)
        if field == "estimates" or not (callable(value) or extends or field):
            return super().foreign(value, field)
        stem = value.part if isinstance(value, LeftOut) else field or "part"
        stem = {"rule": "policy"}.get(stem, stem)
        name, count = stem, 1
        while name in self.left_out:
            count += 1
            name = f"{stem}_{count}"
        self.left_out.append(name)
        return self.object(value, "LeftOut", {"part": name})


class _FileDecoder(Decoder):
    def __init__(self, arrays: list[np.ndarray], parts: Mapping[str, Any]) -> None:
        super().__init__(arrays)
        self.parts, self.wanted = parts, set[str]()
        self.problem = parts.get("problem")
        if not isinstance(self.problem, Simulator | None) and getattr(self.problem, "stored", True):
            raise _WrongPart(
                Remedy(
                    "{problem} gives back a simulator, not {}.", brief(self.problem), problem=...
                )
            )

    def build(self, tag: str, fields: dict[str, Any]) -> Any:
        if tag == "LeftOut":
            return self._part(str(fields["part"]))
        if tag == "Simulator" and self.problem is not None:
            is_model = not isinstance(self.problem, Simulator)
            return self._own_simulator(
                self.problem.for_playing() if is_model else self.problem, fields
            )
        try:
            thing = super().build(tag, fields)
        except ModelError:
            # Settings that check a part that is missing are missing along with it.
            for each in fields.values():
                if isinstance(each, LeftOut):
                    return each
            raise
        if not is_sound(tag, thing):
            raise ValueError(f"the arrays of its {tag} do not fit together")
        return thing

    def _part(self, name: str) -> Any:
        self.wanted.add(_keyword(name))
        if name in _OF_SIMULATOR and self.problem is not None:
            return getattr(self.problem, _OF_SIMULATOR[name], None)
        return self.parts.get(name, LeftOut(name))

    def _own_simulator(self, given: Simulator, saved: dict[str, Any]) -> Simulator:
        if (given.objective, given.max_steps) != (saved["objective"], saved["max_steps"]):
            raise _WrongPart(
                f"The saved problem had {saved['objective']}",
                Remedy("and {max_steps}.", max_steps=saved["max_steps"]),
                Remedy("Give {problem} the same.", problem=...).as_command("Give the same."),
            )
        return given
