"""The LLVM text of one function, as it is written."""

from itertools import count
from typing import Any

import numpy as np

_STACK, _HEAP = 1 << 18, 1 << 28
"""Bytes for the lists that one call makes. A call that declines is tried again with the heap's."""

_TEMPLATE = """
{declarations}
define i64 @{name}({arguments}{arena}) nounwind {{
entry:
  %used = alloca i64
  store i64 0, ptr %used
  {opening}
  br label %b0
decline:
  {undoing}
  ret i64 -1
{blocks}
}}
!0 = !{{!"branch_weights", i32 2000, i32 1}}
"""

_ARGUMENTS = "i64 %state, i64 %action, i64 %out, i64 %rng"
_WITH_ARENA = f"""
declare ptr @malloc(i64)
declare void @free(ptr)
define i64 @run({_ARGUMENTS}) nounwind {{
  %stack = alloca [{_STACK} x i8], align 16
  %count = call i64 @body({_ARGUMENTS}, ptr %stack, i64 {_STACK}) noinline
  %declined = icmp slt i64 %count, 0
  br i1 %declined, label %again, label %done
done:
  ret i64 %count
again:
  %heap = call ptr @malloc(i64 {_HEAP})
  %failed = icmp eq ptr %heap, null
  %room = select i1 %failed, i64 0, i64 {_HEAP}
  %second = call i64 @body({_ARGUMENTS}, ptr %heap, i64 %room) noinline
  call void @free(ptr %heap)
  ret i64 %second
}}
"""


class Code:
    """Blocks of instructions. Any of them may *decline*: give up, and leave the call to Python."""

    def __init__(self) -> None:
        self.blocks: dict[str, list[Any]] = {}
        self.current = self.block()
        self.opening: list[str] = []
        self.undoing: list[str] = []
        self.symbols: dict[str, int] = {}
        """Addresses stay out of the text, so that it is the same in every process."""
        self.kept: list[Any] = []
        """All that the machine code points to."""
        self.tables: dict[Any, Any] = {}
        self._declarations: dict[str, None] = {}
        self._registers = count()
        self._allocates = False

    def block(self) -> str:
        label = f"b{len(self.blocks)}"
        self.blocks[label] = []
        return label

    def register(self) -> str:
        return f"%v{next(self._registers)}"

    def do(self, instruction: Any) -> None:
        self.blocks[self.current].append(instruction)

    def emit(self, instruction: str) -> str:
        """Gives the register that holds the result."""
        self.do(f"{(register := self.register())} = {instruction}")
        return register

    def branch(self, condition: str | None) -> tuple[str, str]:
        blocks = self.block(), self.block()
        self.do(f"br i1 {condition}, label %{blocks[0]}, label %{blocks[1]}")
        return blocks

    def guard(self, condition: str | None) -> None:
        """Decline unless `condition` holds."""
        self.do(f"br i1 {condition}, label %{(label := self.block())}, label %decline, !prof !0")
        self.current = label

    def pointer(self, address: str | None) -> str:
        return self.emit(f"inttoptr i64 {address} to ptr")

    def symbol(self, address: int, owner: Any) -> str:
        """The address as an operand. `owner` is kept alive with the code."""
        self.kept.append(owner)
        self.symbols[name := f"symbol{len(self.symbols)}"] = address
        self._declarations[f"@{name} = external global i8"] = None
        return f"ptrtoint (ptr @{name} to i64)"

    def array(self, array: np.ndarray) -> str:
        return self.symbol(array.ctypes.data, array)

    def call(self, function: str | int, result: str, *arguments: str) -> str:
        """Call a function of LLVM or the C library by name, or any other by address."""
        if isinstance(function, int):
            callee = self.pointer(self.symbol(function, None))
        else:
            # Without `nobuiltin`, LLVM would rewrite pow and its like, and change last digits.
            traits = "" if function.startswith("llvm.") else "nobuiltin memory(none) willreturn"
            kinds = ", ".join(each.split()[0] for each in arguments)
            self._declarations[
                f"declare {result} {(callee := '@' + function)}({kinds}) {traits}"
            ] = None
        return self.emit(f"call {result} {callee}({', '.join(arguments)})")

    def scratch(self, words: int) -> str:
        """The address of memory that only one place in the code uses."""
        memory, address = self.register(), self.register()
        self.opening.append(f"{memory} = alloca [{max(words, 1)} x i64]")
        self.opening.append(f"{address} = ptrtoint ptr {memory} to i64")
        return address

    def allocate(self, size: str | None) -> str:
        """The address of `size` bytes, which last until the function returns."""
        self._allocates = True
        used = self.emit("load i64, ptr %used")
        self.guard(self.emit(f"icmp ule i64 {size}, {self.emit(f'sub i64 %room, {used}')}"))
        self.do(f"store i64 {self.emit(f'add i64 {used}, {size}')}, ptr %used")
        return self.emit(f"add i64 {self.emit('ptrtoint ptr %arena to i64')}, {used}")

    def __str__(self) -> str:
        return _TEMPLATE.format(
            declarations="\n".join(self._declarations) + _WITH_ARENA * self._allocates,
            name="body" if self._allocates else "run",
            arguments=_ARGUMENTS,
            arena=", ptr %arena, i64 %room" * self._allocates,
            opening="\n  ".join(self.opening),
            undoing="\n  ".join(self.undoing),
            blocks="\n".join(
                "\n  ".join([f"{label}:", *map(str, lines)]) for label, lines in self.blocks.items()
            ),
        )


class Phi:
    """A register whose value depends on the block that control came from."""

    def __init__(self, code: Code, kind: str) -> None:
        self.register, self.kind = code.register(), kind
        self.sources: dict[str, str | None] = {}
        code.do(self)

    def __str__(self) -> str:
        sources = ", ".join(f"[{value}, %{block}]" for block, value in self.sources.items())
        return f"{self.register} = phi {self.kind} {sources}"
