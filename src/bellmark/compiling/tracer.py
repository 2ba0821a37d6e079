"""Writes machine code for a function by running its bytecode on stand-ins for its values.

Calls are followed into, and whatever is constant is worked out on the spot. A branch on an unknown
forks the path. Where paths meet, their values are joined into kinds, and a path that comes later
reuses that code if its values fit. This is basic block versioning (Chevalier-Boisvert and Feeley).
"""

import heapq
import sys
from collections.abc import Hashable
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python.calls import closure, frame_for, resolve
from bellmark.compiling.python.sequences import advanced
from bellmark.compiling.tracing.arithmetic import MACHINE, operand
from bellmark.compiling.tracing.bytecode import NULL, Instruction
from bellmark.compiling.tracing.code import Code, Phi
from bellmark.compiling.tracing.kinds import join, leaves, options
from bellmark.compiling.tracing.memory import flatten, rebuild
from bellmark.compiling.tracing.path import FINISHED, CallFrame, Path, Place, Progress, outline
from bellmark.compiling.tracing.values import (
    SURELY,
    Buffer,
    Declined,
    Number,
    Split,
    TailCall,
    Variant,
    same,
)

_MOST_STEPS = 150_000
_MOST_VERSIONS = 12  # of one place; each is wider than the last, so more means growth without end
_STEPS_A_SPLIT = 20  # what copying a path costs
_MOST_UNROLLED = 1_200  # steps
_SHORT_LOOP = 10
_DEEPEST = 60
_LIBRARIES = {"numpy", "scipy", "pandas", "polars", *sys.stdlib_module_names}
_TOO_MANY_WAYS = "calls itself, or has too many ways through it"
_UNKNOWN = "does something that the compiler does not know"


class Version(NamedTuple):
    """The code that follows a place, for any path whose values fit `kind`."""

    kind: Any
    block: str
    phis: list[Phi]
    age: int


class Tracer:
    def __init__(self, code: Code) -> None:
        self._code, self._steps, self._tickets = code, 0, count()
        self._running: list[Path] = []
        self._waiting: dict[Hashable, list[tuple[Path, Any]]] = {}
        self._order: list[tuple[list[float], int, Hashable]] = []
        self._turned: dict[Hashable, int] = {}
        self._rolled: set[Hashable] = set()
        self._versions: dict[Hashable, Version] = {}

    def trace(self, function: Any, arguments: tuple[Any, ...], heap: list[Any]) -> None:
        """Write the code of `function`, which returns a whole number."""
        path = Path(self._code, self._code.current, [], heap)
        path.frames.append(frame_for(path, TailCall(function, arguments)))
        self._running.append(path)
        try:
            while self._running or self._order:
                if self._running:
                    self._run(path := self._running.pop())
                else:
                    path = self._waiting[key := heapq.heappop(self._order)[2]][0][0]
                    self._merge(key)
        except Exception as error:  # whatever went wrong, Python can still run the function
            obstacle = error if isinstance(error, Unsupported) else Unsupported(_UNKNOWN)
            obstacle.place = _users_line(path)
            raise obstacle from (None if obstacle is error else error)

    def _run(self, path: Path) -> None:
        self._code.current = path.block
        goes_on = True
        while goes_on:
            if (steps := self._steps + 1) > _MOST_STEPS or len(path.frames) > _DEEPEST:
                raise Unsupported(_TOO_MANY_WAYS)
            self._steps, frame = steps, path.frames[-1]
            step, stack = frame.program.steps[frame.at], frame.stack[:]
            try:
                goes_on = getattr(self, f"_{step.kind}")(path, frame, step)
            except Declined:
                return self._code.do("br label %decline")
            except Split as split:
                frame.stack = stack
                return self._split(path, split)

    def _split(self, path: Path, split: Split) -> None:
        value, frame = split.value, path.frames[-1]
        tag = value.tag if isinstance(value, Variant) else value
        if len(frame.assumed) > 2 * _DEEPEST:
            raise Unsupported(_TOO_MANY_WAYS)
        self._steps += _STEPS_A_SPLIT * len(split.cases)
        blocks = {case: self._code.block() for case in split.cases}
        cases = " ".join(f"i64 {case}, label %{block}" for case, block in blocks.items())
        self._code.do(f"switch i64 {operand(self._code, tag, int)}, label %decline [{cases}]")
        for case, block in blocks.items():

            def known(each: Any, case: int = case) -> Any:
                if isinstance(each, Variant) and each.tag.register == tag.register:
                    return each.options[case]
                if isinstance(each, Buffer):
                    return replace(each, length=known(each.length))
                if not (isinstance(each, Number) and each.register == tag.register):
                    return each
                return np.dtype(each.type).type(case) if each.numpy == SURELY else each.type(case)

            self._running.append(forked := path.fork(block, known))
            forked.frames[-1].assumed += (frame.at, case)

    def _go(self, path: Path, to: int | None = None, merging: bool = False) -> bool:
        """Move on, by default to the next step. False if the path must wait there for others."""
        frame = path.frames[-1]
        came_from, frame.at = frame.at, frame.at + 1 if to is None else to
        if not merging and frame.at not in frame.program.joins:
            return True
        order: list[float] = [each.at for each in path.frames]
        if frame.at <= came_from:  # all of one turn of a loop goes before any of the next
            order[-1], frame.assumed = frame.program.loop_ends[frame.at] + 0.5, ()
        alone = not self._running and (not self._order or order < self._order[0][0])
        if alone and frame.at not in frame.program.loop_ends:
            return True
        path.block, rested = self._code.current, path.at_rest()
        if (key := outline(rested)) not in self._waiting:
            heapq.heappush(self._order, (order, next(self._tickets), key))
        self._waiting.setdefault(key, []).append((path, rested))
        return False

    def _merge(self, key: Hashable) -> None:
        code, arrivals, version = self._code, self._waiting.pop(key), self._versions.get(key)
        kind = arrivals[0][1] if version is None else version.kind
        for _, rested in arrivals[version is None :]:
            kind = join(kind, rested, widen=version is not None)
        is_lone = version is None and len(arrivals) == 1
        numbers = [] if is_lone else leaves(kind)
        if version is None or not same(kind, version.kind):
            if (age := 1 + (version.age if version else 0)) > _MOST_VERSIONS:
                raise Unsupported("has a tuple that grows in a loop: use a list")
            # This is the head of a loop. While tracing is cheap its body starts afresh, so that the
            # ranges in it stay narrow and need no checks.
            afresh = age > 1 and self._steps < _MOST_STEPS // 10
            while afresh and next(reversed(self._versions)) != key:
                self._versions.popitem()
            code.current = block = code.block()
            phis = [Phi(code, MACHINE[leaf.type]) for leaf in numbers]
            version = self._versions[key] = Version(kind, block, phis, age)
            values = rebuild(kind, (phi.register for phi in phis)) if phis else kind
            self._running.append(Path.of(code, block, values))
        for path, rested in arrivals:
            code.current = path.block
            row = zip(flatten(code, rested, kind) if numbers else (), numbers, strict=True)
            operands = [operand(code, value, leaf.type) for value, leaf in row]
            for phi, each in zip(version.phis, operands, strict=True):
                phi.sources[code.current] = each
            code.do(f"br label %{version.block}")

    def _give(self, path: Path, value: Any, merging: bool = False) -> bool:
        path.frames[-1].stack.append(value)
        return self._go(path, merging=merging)

    def _enter(self, path: Path, call: TailCall) -> bool:
        result = resolve(path, call)
        if not isinstance(result, CallFrame):
            return self._give(path, result)
        path.frames.append(result)
        return True

    def _const(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        return self._give(path, step.operand)

    def _global(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        return self._enter(path, TailCall("read_global", (frame.globals, step.operand)))

    def _load(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        value = frame.variables.get(step.operand, NULL)
        if not step.count and any(option is NULL for option in options(value)):
            raise Declined if value is NULL else Split(value)
        return self._give(path, value)

    def _store(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        frame.variables[step.operand] = frame.stack[-1]
        return self._pop(path, frame, step)

    def _pop(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        """The end of a statement."""
        frame.stack.pop()
        was_split, frame.assumed = bool(frame.assumed), ()
        return self._go(path, merging=was_split)

    def _drop(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        frame.stack.pop()
        return self._go(path)

    def _copy(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        return self._give(path, frame.stack[-step.operand])

    def _swap(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        stack = frame.stack
        stack[-1], stack[-step.operand] = stack[-step.operand], stack[-1]
        return self._go(path)

    def _spread(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        frame.stack += reversed(tuple(frame.stack.pop()))
        return self._go(path)

    def _apply(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        return self._enter(path, TailCall(step.operand, _popped(frame, step.count)))

    def _call(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        names, arguments = frame.stack.pop(), _popped(frame, step.count)
        callee = [each for each in _popped(frame, 2) if each is not NULL]
        split = len(arguments) - len(names)
        keywords = dict(zip(names, arguments[split:], strict=True))
        return self._enter(path, TailCall(callee[0], (*callee[1:], *arguments[:split]), keywords))

    def _function(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        *attributes, code = _popped(frame, 1 + step.operand.bit_count())
        return self._give(path, closure(code, frame.globals, step.operand, attributes))

    def _jump(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        return self._go(path, step.operand)

    def _branch(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        truth = frame.stack.pop()
        if not isinstance(truth, Number):
            return self._go(path, step.operand if bool(truth) == step.count else None)
        for case, block in zip((True, False), self._code.branch(truth.register), strict=True):
            self._running.append(forked := path.fork(block))
            forked.frames[-1].stack.append(case)
        return False

    def _next(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        iterator = frame.stack[-1]
        if isinstance((content := path.content(iterator)).head, Place):
            path.heap[iterator.key] = FINISHED
            path.frames.append(CallFrame.of(content))
            path.frames[-1].generator = iterator
            return self._give(path, None)
        more, take = advanced(path, iterator, self._may_unroll(frame, content.head))
        if isinstance(more, Number):
            self._code.current, after = self._code.branch(more.register)
            self._running.append(done := path.fork(after))
            done.heap[iterator.key] = FINISHED
        elif not more:
            return self._leave_loop(path, None)
        return self._give(path, take())

    def _may_unroll(self, frame: CallFrame, progress: Progress) -> bool:
        """Not once a turn of this loop has shown that the rest would take long to trace."""
        loop = frame.program, frame.at
        cost, self._turned[loop] = self._steps - self._turned.get(loop, 0), self._steps
        # A short loop is most often over the parts of a state, and unrolled they stay in registers.
        most = _MOST_UNROLLED * (5 if progress.length <= _SHORT_LOOP else 1)
        if progress.turn and cost * (progress.length - progress.turn) > most:
            self._rolled.add(loop)
        return loop not in self._rolled

    def _leave_loop(self, path: Path, result: Any) -> bool:
        frame = path.frames[-1]
        step = frame.program.steps[frame.at]
        leaves_stack, has_result = step.count
        path.heap[frame.stack[-1].key] = FINISHED
        _popped(frame, leaves_stack)
        frame.stack += [result] * has_result
        return self._go(path, step.operand, merging=True)

    def _generator(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        return self._give(path, path.new(path.frames.pop().at_rest()), merging=True)

    def _yield(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        value, generator = frame.stack.pop(), frame.generator
        assert generator is not None
        frame.assumed, frame.generator = (), None
        path.heap[generator.key] = path.frames.pop().at_rest()
        return self._give(path, value, merging=True)

    def _return(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        value = frame.stack.pop()
        if len(path.frames) == 1:
            self._code.do(f"ret i64 {operand(self._code, value, int)}")
            return False
        if path.frames.pop().generator is not None:
            return self._leave_loop(path, value)
        return self._give(path, value, merging=True)

    def _decline(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        raise Declined

    def _refuse(self, path: Path, frame: CallFrame, step: Instruction) -> bool:
        raise Unsupported(step.operand)


def _popped(frame: CallFrame, how_many: int) -> tuple[Any, ...]:
    start = len(frame.stack) - how_many
    taken, frame.stack[start:] = tuple(frame.stack[start:]), []
    return taken


def _users_line(path: Path) -> tuple[str, int] | None:
    """The innermost line that is neither ours nor, unless all are, a library's."""
    packages = [str(frame.globals.get("__name__")).partition(".")[0] for frame in path.frames]
    lines = [
        (
            package not in _LIBRARIES,
            depth,
            frame.program.code.co_filename,
            frame.program.steps[frame.at].line,
        )
        for depth, (frame, package) in enumerate(zip(path.frames, packages, strict=True))
        if package != "bellmark"
    ]
    return max(lines)[2:] if lines else None
