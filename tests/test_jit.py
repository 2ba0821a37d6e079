"""What `_jit` asks of Numba's private parts. If a new Numba breaks one, it shows here by name."""

import gc
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from bellmark._jit import (
    call_python,
    lean_kernel,
    prefetch,
    record,
    record_like,
    specialised,
    struct,
    wide,
)


@record
class Counter(NamedTuple):
    cells: np.ndarray

    def add(self, amount):
        self.cells[0].total += amount
        return self.total()

    def total(self):
        return self.cells[0].total


@record
class Doubled(Counter):
    def total(self):
        return 2 * self.cells[0].total


@record_like(Counter)
class Borrowing(NamedTuple):
    spare: float
    cells: np.ndarray


@record
class Fieldless(NamedTuple):
    def add(self, amount):
        return -amount


@lean_kernel
def add_three(counter):
    return counter.add(3)


def cells():
    return np.ones(1, struct(flag=np.bool_, total=np.int64))


def test_the_class_of_a_record_picks_its_methods():
    plain = Counter(cells())
    records = plain, plain, Doubled(cells()), Borrowing(0.5, cells()), Fieldless()
    assert list(map(add_three, records)) == [4, 7, 8, 4, -3]


def test_a_record_that_is_defined_again_gets_new_code():
    def define(factor):
        @record
        class Again(NamedTuple):
            offset: int

            def add(self, amount):
                return self.offset + factor * amount

        return Again(1)

    assert [add_three(define(factor)) for factor in (2, 5)] == [7, 16]


def test_a_lean_kernel_counts_no_references_and_inlines_its_methods():
    add_three(counter := Counter(cells()))
    library = add_three.overloads[(numba.typeof(counter),)].library
    name = add_three.overloads[(numba.typeof(counter),)].fndesc.llvm_func_name
    assert " call " not in str(library.get_function(name)).replace("call void @llvm.", "")
    with pytest.raises(Exception, match="NRT"):
        lean_kernel(lambda size: np.zeros(size)[0])(3)


@lean_kernel
def call_twice(address, progress):
    for _ in range(2):
        call_python(address)
        progress[0] += 1


def test_a_kernel_calls_python_and_lets_its_errors_through():
    progress, answer, seen = np.zeros(1), object(), []

    def callback():
        seen.append(progress[0])
        if len(seen) == 4:
            raise KeyError("the user's")
        return answer

    references = sys.getrefcount(answer)
    call_twice(id(callback), progress)
    with pytest.raises(KeyError, match="the user's"):
        call_twice(id(callback), progress)
    assert (seen, progress[0], sys.getrefcount(answer)) == ([0, 1, 2, 3], 3, references)


def test_a_prefetch_is_emitted_and_harmless_anywhere():
    @lean_kernel
    def first(array, index):
        prefetch(array, index)
        return wide(array[0]) << 40

    assert [first(np.ones(2, np.int8), index) for index in (1, -(2**40), 2**50)] == [2**40] * 3
    assert "llvm.prefetch" in first.inspect_llvm(first.signatures[0])


def test_a_specialised_kernel_is_the_one_for_its_records():
    add = lean_kernel(lambda counter, amount: counter.add(amount))
    for kind, total in (Counter, 3), (Doubled, 6), (Counter, 3):
        counter = kind(np.zeros(1, struct(total=np.int64)))
        assert specialised(add, counter, 0) is not add
        assert specialised(add, counter, 0)(counter, 3) == total
    assert gc.isenabled()
