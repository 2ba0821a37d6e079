"""The bytecode of Python 3.11 to 3.14, as a few kinds of step that are the same in all of them."""

import dis
import functools
import operator
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

NULL = type("Null", (), {})()
"""What fills an unused place in a call, and what an unset variable holds."""

VERSIONS = {(3, 11), (3, 12), (3, 13), (3, 14)}

_SYMBOLS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "&": "and_", "|": "or_", "^": "xor", "<<": "lshift", ">>": "rshift", "@": "matmul",
    "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne", "[]": "getitem",
}  # fmt: skip
_IGNORED = {"NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "COPY_FREE_VARS", "NOT_TAKEN", "KW_NAMES"}
_OBSTACLES = {
    "STORE_GLOBAL": "changes data outside the function",
    "STORE_ATTR": "changes an object's attribute",
    "PUSH_EXC_INFO": "has a try or with statement",
}
_COMMON = (AssertionError, NotImplementedError, tuple, all, any)
_METHODS = {"LIST_APPEND": "append", "LIST_EXTEND": "extend", "SET_ADD": "add"}
_METHODS |= dict.fromkeys(["SET_UPDATE", "DICT_UPDATE", "DICT_MERGE"], "update")
_JUMPS = ("jump", "branch", "next")
_ENDS = ("jump", "return", "decline")

Action = tuple[Any, ...]


class Instruction(NamedTuple):
    """`apply` calls `operand` on the top `count` values. A string names one of the `syntax`."""

    kind: str
    operand: Any = None
    count: Any = 0
    line: int = 0


class Program:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        steps, starts, line = list[Instruction](), dict[int, int](), code.co_firstlineno
        names: tuple[str, ...] = ()
        for each in dis.get_instructions(code):
            starts[each.offset] = len(steps)
            line = (each.positions and each.positions.lineno) or line
            steps += [Instruction(*action)._replace(line=line) for action in _actions(each, names)]
            if each.opname in ("KW_NAMES", "CALL"):
                names = code.co_consts[each.arg or 0] if each.opname == "KW_NAMES" else ()
        self.steps = [
            s._replace(operand=starts[s.operand]) if s.kind in _JUMPS else s for s in steps
        ]
        for step in steps:  # a handler, which no path leads to, could do anything
            if step[:2] == ("refuse", _OBSTACLES["PUSH_EXC_INFO"]):
                self.steps[0] = step
        jumps = [(at, step.operand) for at, step in enumerate(self.steps) if step.kind in _JUMPS]
        self.joins = {target for _, target in jumps}
        self.loop_ends = {target: at for at, target in jumps if target <= at}
        # Whatever leads only to a raise, such as wording its message, is left to Python.
        for at in reversed(range(len(steps) - 1)):
            onward = {self.steps[each].kind for each in self._following(at)}
            if onward == {"decline"} and self.steps[at].kind not in (
                "yield",
                "generator",
                "refuse",
            ):
                self.steps[at] = self.steps[at]._replace(kind="decline")
        self.live = self._live_variables()

    def _following(self, at: int) -> list[int]:
        step = self.steps[at]
        onward = [] if step.kind in _ENDS or at + 1 == len(self.steps) else [at + 1]
        return [*onward, step.operand] if step.kind in _JUMPS else onward

    def _live_variables(self) -> list[tuple[str, ...]]:
        """For each step, the variables that may be read before they are next set."""
        live, changed = [frozenset[str]()] * len(self.steps), True
        while changed:
            changed = False
            for at, step in reversed(list(enumerate(self.steps))):
                names = frozenset[str]().union(*(live[each] for each in self._following(at)))
                if step.kind in ("load", "store"):
                    names = (
                        names | {step.operand} if step.kind == "load" else names - {step.operand}
                    )
                changed, live[at] = changed or names != live[at], names
        return [tuple(sorted(names)) for names in live]


@functools.lru_cache(1000)
def _program(code: CodeType, filename: str) -> Program:
    return Program(code)


def program_of(code: CodeType) -> Program:
    return _program(code, code.co_filename)


def _actions(instruction: dis.Instruction, keywords: tuple[str, ...]) -> Iterator[Action]:
    name, value, count = instruction.opname, instruction.argval, instruction.arg or 0
    if name in _IGNORED:
        return
    if "_FAST" in name:
        yield from _variables(name, value)
    elif "JUMP" in name:
        yield from _jump(name, value)
    elif name in ("BINARY_OP", "COMPARE_OP"):
        symbol = instruction.argrepr if name == "BINARY_OP" else value
        word = _SYMBOLS.get(symbol) or f"i{_SYMBOLS[symbol[:-1]].rstrip('_')}"
        yield "apply", getattr(operator, word), 2
    elif name in ("IS_OP", "CONTAINS_OP"):
        yield "apply", operator.is_ if name == "IS_OP" else "is_in", 2
        yield from [("apply", operator.not_, 1)] * count
    elif name in _METHODS:
        yield from [
            ("copy", count + 1),
            ("const", _METHODS[name]),
            ("apply", "give_to", 3),
            ("pop",),
        ]
    elif name in ("LOAD_ATTR", "LOAD_METHOD"):
        if name == "LOAD_METHOD" or (sys.version_info >= (3, 12) and count & 1):
            yield from [("const", NULL), ("swap", 2)]
        yield from [("const", value), ("apply", getattr, 2)]
    elif name == "CALL":
        yield from [("const", keywords), ("call", None, count)]
    else:
        fallback = [("refuse", _OBSTACLES.get(name, f"uses the instruction {name}"))]
        yield from _table(value, count, instruction.argrepr).get(name, fallback)


def _variables(name: str, value: Any) -> Iterator[Action]:
    if name in ("LOAD_FAST_AND_CLEAR", "DELETE_FAST"):
        yield from [("load", value, "or NULL")] * (name != "DELETE_FAST")
        yield from [("const", NULL), ("store", value)]
        return
    kinds = [word.lower() for word in name.split("_") if word in ("LOAD", "STORE")]
    yield from zip(kinds, value if isinstance(value, tuple) else [value], strict=True)


def _jump(name: str, target: int) -> Iterator[Action]:
    if "_IF_" not in name:
        yield "jump", target
    elif name.endswith("NONE"):
        yield from [
            ("const", None),
            ("apply", operator.is_, 2),
            ("branch", target, "NOT" not in name),
        ]
    elif name.endswith("OR_POP"):
        yield from [("copy", 1), ("apply", bool, 1), ("branch", target, "TRUE" in name), ("drop",)]
    else:
        yield from [("apply", bool, 1), ("branch", target, "TRUE" in name)]


def _table(value: Any, count: int, text: str) -> dict[str, list[Action]]:
    version, pop, drop = sys.version_info[1], ("pop",), ("drop",)

    def apply(function: Any, operands: int, *constants: Any) -> list[Action]:
        loads = [("const", constant) for constant in constants]
        return [*loads, ("apply", function, operands + len(constants))]

    formatted = [("const", "")] * (not count & 4) + apply("formatted", 2, count & 3)
    return {
        "LOAD_CONST": [("const", value)],
        "LOAD_SMALL_INT": [("const", value)],
        "PUSH_NULL": [("const", NULL)],
        "LOAD_ASSERTION_ERROR": [("decline",)],
        "LOAD_COMMON_CONSTANT": [("const", _COMMON[count % len(_COMMON)])],
        "LOAD_GLOBAL": [*[("const", NULL)] * (count & 1), ("global", value)],
        "IMPORT_NAME": apply("imported", 2, value),
        "IMPORT_FROM": [("copy", 1), *apply(getattr, 1, value)],
        "MAKE_CELL": [("load", value, "or NULL"), *apply("new_cell", 1), ("store", value)],
        "LOAD_CLOSURE": [("load", value)],
        "LOAD_DEREF": [("load", value), *apply("read_cell", 1)],
        "STORE_DEREF": [("load", value), *apply("write_cell", 2), pop],
        "POP_TOP": [pop],
        "POP_ITER": [pop],
        "END_FOR": [drop] * (1 + (version == 12)),
        "END_SEND": [("swap", 2), drop],
        "COPY": [("copy", count)],
        "SWAP": [("swap", count)],
        "TO_BOOL": apply(bool, 1),
        "UNARY_NOT": apply(operator.not_, 1),
        "UNARY_NEGATIVE": apply(operator.neg, 1),
        "UNARY_INVERT": apply(operator.invert, 1),
        "CALL_INTRINSIC_1": apply(tuple if text.endswith("LIST_TO_TUPLE") else text, 1),
        "BINARY_SUBSCR": apply(operator.getitem, 2),
        "BINARY_SLICE": apply(slice, 2) + apply(operator.getitem, 2),
        "STORE_SUBSCR": [*apply("assign", 3), pop],
        "STORE_SLICE": [*apply(slice, 2), *apply("assign", 3), pop],
        "DELETE_SUBSCR": [("swap", 2), *apply("give_to", 2, "pop"), pop],
        "BUILD_SLICE": apply(slice, count),
        "BUILD_TUPLE": apply("new_tuple", count),
        "BUILD_LIST": apply("new_list", count),
        "BUILD_SET": apply("new_tuple", count) + apply(set, 1),
        "BUILD_MAP": apply("new_tuple", 2 * count) + apply("new_dict", 1),
        "BUILD_CONST_KEY_MAP": apply("named_values", count + 1),
        "BUILD_STRING": apply("new_tuple", count) + apply("".join, 1),
        "MAP_ADD": [("swap", 2), ("copy", count + 2), ("swap", 2), *apply("assign", 3), pop],
        "LIST_TO_TUPLE": apply(tuple, 1),
        "FORMAT_VALUE": formatted,
        "FORMAT_SIMPLE": apply(format, 1),
        "FORMAT_WITH_SPEC": apply(format, 2),
        "CONVERT_VALUE": apply("formatted", 1, "", count),
        "UNPACK_SEQUENCE": [*apply("exactly", 1, count), ("spread",)],
        "UNPACK_EX": [*apply("starred", 1, count & 255, count >> 8), ("spread",)],
        "GET_LEN": [("copy", 1), *apply(len, 1)],
        "MATCH_SEQUENCE": [("copy", 1), *apply(isinstance, 1, (tuple, list, range))],
        "GET_ITER": apply(iter, 1),
        "GET_YIELD_FROM_ITER": apply(iter, 1),
        # At the end: whether the iterator leaves the stack, and whether a result is put on it.
        "FOR_ITER": [("next", value, (version == 11, version > 11))],
        "SEND": [drop, ("next", value, (version == 11, True))],
        "MAKE_FUNCTION": [("function", count)],
        "SET_FUNCTION_ATTRIBUTE": apply("with_attribute", 2, count),
        "CALL_KW": [("call", None, count)],
        "CALL_FUNCTION_EX": [
            *[("const", NULL)] * (version < 14 and not count & 1),
            *apply("call_with", 4),
        ],
        "RETURN_VALUE": [("return",)],
        "RETURN_CONST": [("const", value), ("return",)],
        "RETURN_GENERATOR": [("generator",)],
        "YIELD_VALUE": [("yield",)],
        "RAISE_VARARGS": [("decline",)],
    }
