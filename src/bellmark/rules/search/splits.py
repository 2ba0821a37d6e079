"""The best test on each term, given what each row would cost under each of some options."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, struct

SPLIT = struct(cost=np.float64, below=np.float64, above=np.float64, yes=np.int64, no=np.int64)
"""The test falls between the values `below` and `above`. `yes` and `no` are its sides' options."""


class Sorted(NamedTuple):
    """For each term, the rows in order of its value, and those values."""

    order: np.ndarray
    values: np.ndarray
    is_category: np.ndarray


def best_splits(terms: Sorted, costs: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A `SPLIT` of the rows `inside` for each term. `costs` has a column for each option.

    A category is split into the level `below` and the rest. A term with one value costs infinity.
    """
    found = np.zeros(len(terms.order), SPLIT)
    _scan(
        terms,
        costs,
        inside,
        np.empty(len(inside) + 1, np.int64),
        np.empty((2, costs.shape[1])),
        found,
    )
    return found


@lean_kernel
def _scan(
    terms: Sorted,
    costs: np.ndarray,
    inside: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
    found: np.ndarray,
) -> None:
    total, passed = sums[0], sums[1]
    total[:] = 0.0
    for row in range(len(inside)):
        if inside[row]:
            _add(total, costs[row])
    for term in range(len(found)):
        order, values, is_category = terms.order[term], terms.values[term], terms.is_category[term]
        count = 0
        for place in range(len(order)):  # with no branch, since none could be predicted
            places[count] = place
            count += inside[order[place]]
        best = found[term]
        best.cost = np.inf
        if count == 0 or values[places[0]] == values[places[count - 1]]:
            continue
        passed[:] = 0.0
        places[count] = places[0]
        for at in range(count if is_category else count - 1):
            _add(passed, costs[order[places[at]]])
            below, above = values[places[at]], values[places[at + 1]]
            if below == above:
                continue
            yes = no = 0
            least_yes = least_no = np.inf
            for option in range(len(total)):
                if passed[option] < least_yes:
                    yes, least_yes = option, passed[option]
                if total[option] - passed[option] < least_no:
                    no, least_no = option, total[option] - passed[option]
            if yes != no and least_yes + least_no < best.cost:
                best.cost, best.below, best.above = least_yes + least_no, below, above
                best.yes, best.no = yes, no
            if is_category:
                passed[:] = 0.0


@inline
def _add(sums: np.ndarray, costs: np.ndarray) -> None:
    for option in range(len(sums)):
        sums[option] += costs[option]
