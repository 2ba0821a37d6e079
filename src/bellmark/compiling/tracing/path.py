"""One way through a function: its frames, and the state of all that it has made."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bellmark.compiling.tracing.bytecode import NULL, Program
from bellmark.compiling.tracing.code import Code
from bellmark.compiling.tracing.values import Buffer, Node, Ref, parts, rewritten


class Place(NamedTuple):
    """The head of a frame at rest. Only paths that are at one place can merge."""

    program: Program
    globals: int
    at: int
    assumed: tuple[Any, ...]


class Progress(NamedTuple):
    """The head of an iterator over a sequence. A `turn` here unrolls the loop over it."""

    turn: int | None
    length: int


FINISHED = Node(Progress(0, 0), ((), 0))


@dataclass(slots=True)
class CallFrame:
    program: Program
    globals: dict[str, Any]
    variables: dict[str, Any]
    stack: list[Any]
    at: int = 0
    assumed: tuple[Any, ...] = ()
    """The cases taken since the last statement, which are kept apart until the next."""
    generator: Ref | None = None

    def at_rest(self) -> Node:
        live = tuple(self.variables.get(name, NULL) for name in self.program.live[self.at])
        place = Place(self.program, id(self.globals), self.at, self.assumed)
        return Node(place, (self.globals, live, tuple(self.stack), self.generator))

    @classmethod
    def of(cls, rested: Node) -> "CallFrame":
        (program, _, at, assumed), (names, live, stack, generator) = rested.head, rested.parts
        variables = dict(zip(program.live[at], live, strict=True))
        return cls(program, names, variables, list(stack), at, assumed, generator)


@dataclass(slots=True)
class Path:
    code: Code
    block: str
    frames: list[CallFrame]
    heap: list[Any]

    def new(self, content: Any) -> Ref:
        self.heap.append(content)
        return Ref(len(self.heap) - 1)

    def content(self, value: Any) -> Any:
        """What a `Ref` holds at present. Anything else is its own content."""
        return self.heap[value.key] if type(value) is Ref else value

    def fork(self, block: str, change: Callable[[Any], Any] | None = None) -> "Path":
        """A copy that goes on in `block`, with `change` made to all its values."""
        if change is None:
            copies = [
                replace(f, variables=dict(f.variables), stack=f.stack[:]) for f in self.frames
            ]
            return Path(self.code, block, copies, self.heap[:])
        return Path.of(self.code, block, rewritten(self.at_rest(), change))

    def at_rest(self) -> tuple[tuple[Node, ...], tuple[Any, ...]]:
        """The frames and all that they can reach, numbered in the order that it is reached."""
        moved: dict[int, Ref] = {}
        reached: list[int] = []

        def renumbered(value: Any) -> Any:
            if type(value) is not Ref:
                return value
            if value.key not in moved:
                moved[value.key] = Ref(len(reached))
                reached.append(value.key)
            return moved[value.key]

        frames = tuple(rewritten(frame.at_rest(), renumbered) for frame in self.frames)
        return frames, tuple(rewritten(self.heap[key], renumbered) for key in reached)

    @classmethod
    def of(cls, code: Code, block: str, rested: Any) -> "Path":
        return cls(code, block, list(map(CallFrame.of, rested[0])), list(rested[1]))


def outline(rested: Any) -> Hashable:
    """All in a path at rest that cannot differ where paths merge."""
    frames, heap = rested
    heads = tuple(list if isinstance(each, Buffer) else each.head for each in heap)
    return heads, tuple(map(_outline, (*frames, *heap)))


def _outline(value: Any) -> Any:
    if type(value) is Ref:
        return value.key + 1
    inner = tuple(map(_outline, parts(value) or ()))
    head = value.head if type(value) is Node else type(value)
    return (head, inner) if any(inner) or type(head) is Place else None
