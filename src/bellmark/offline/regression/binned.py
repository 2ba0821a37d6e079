"""Advice that is the same throughout each bin, worked out from the raw values."""

import numpy as np
from scipy import sparse

from bellmark.offline.logged.steps import ratio
from bellmark.offline.model import EVIDENCE, KEEP, Changes
from bellmark.offline.regression.model import RegressionModel

_COVERED = 0.9
"""The share of a bin's rows in whose like an action must have been tried."""


def advise_by_bin(model: RegressionModel, cell: np.ndarray, cells: int) -> Changes:
    """The changes for each of some `cells`, given the one that each state falls in."""
    steps, adviser = model.steps, model.adviser
    rows = np.bincount(steps.state, None, steps.states)
    totals = sparse.csr_array((rows, (cell, np.arange(steps.states))), (cells, steps.states))
    advantage, error = adviser.advantages(model.cases)
    offered = np.ones_like(advantage) if model.cases.offered is None else model.cases.offered
    compared = ~np.isnan(advantage)
    covered = ratio(totals @ compared, totals @ offered) >= _COVERED
    covered &= (
        sparse.coo_array(
            (np.ones(len(steps)), (cell[steps.state], steps.action)), covered.shape
        ).toarray()
        > 0
    )
    # The errors of similar cases go together, so they are averaged as if they were one.
    advantage, error = (
        ratio(totals @ np.nan_to_num(each), totals @ compared) for each in (advantage, error)
    )
    evidence = ratio(advantage, error)
    backed = covered & (evidence > EVIDENCE)
    best = np.arange(cells), np.where(backed, advantage, -np.inf).argmax(axis=1)
    action = np.where(backed[best], best[1], KEEP)
    return Changes(action[None], advantage[best][None], (evidence * backed)[best][None])
