"""Sharing the passes over a model among an executor's workers."""

import contextlib
import logging
import os
import threading
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from itertools import pairwise
from typing import Any

import cloudpickle
import numpy as np

from bellmark.base.cluster import connect
from bellmark.base.errors import ModelError, brief
from bellmark.planning.implicit.operator import BlockOperator, Changes
from bellmark.sources.dynamics.unstored import UnstoredMDP

_PIECES_A_WORKER = 2
_PATIENCE = 2.0  # seconds between looks at whether any worker is left
_UNKNOWN = "unknown"

_lock = threading.Lock()
_latest: dict[str, BlockOperator] = {}
"""In a worker: the model that it was last asked about, with the blocks that it has made."""


@contextlib.contextmanager
def operator_on(executor: Any, mdp: UnstoredMDP) -> Iterator[BlockOperator]:
    """`executor` is None, an `Executor`, a Dask client or a scheduler's address."""
    with contextlib.ExitStack() as cleanup:
        if isinstance(executor, str):
            executor = cleanup.enter_context(contextlib.closing(connect(executor)))
        if hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        if executor is not None and not isinstance(executor, Executor):
            raise ModelError(
                "executor is a concurrent.futures.Executor, a Dask client or a scheduler's "
                f"address, not {brief(executor)}."
            )
        if executor is None or isinstance(executor, ThreadPoolExecutor):
            yield BlockOperator(mdp)
        else:
            yield ClusterOperator(mdp, executor)


class ClusterOperator(BlockOperator):
    """A backup is the same wherever it is made, so what a worker fails at is made here."""

    def __init__(self, mdp: UnstoredMDP, executor: Executor) -> None:
        super().__init__(mdp)
        self._executor, self._key, self._warned = executor, uuid.uuid4().hex, False
        self._client = getattr(executor, "_client", None)
        self._packed = cloudpickle.dumps(mdp)

    def back_up_blocks(
        self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray, blocks: Any = None
    ) -> list[Changes]:
        count, edges, changes = len(self.rows), self.rows.edges, []
        workers = len(self._client.nthreads()) if self._client else os.cpu_count() or 1
        cuts = np.unique(np.linspace(0, count, _PIECES_A_WORKER * max(workers, 1) + 1).astype(int))
        pieces = [range(*ends) for ends in pairwise(cuts.tolist())]
        futures = [self._submit(None, values, piece) if workers else None for piece in pieces]
        try:
            for at, future in enumerate(futures):  # a worker that lacks the model is sent it
                if future is not None and self._result(future) == _UNKNOWN:
                    futures[at] = self._submit(self._packed, values, pieces[at])
            for piece, future in zip(pieces, futures, strict=True):
                if future is None or (result := self._result(future)) is None:
                    changes += super().back_up_blocks(values, updated, choices, piece)
                else:
                    states = slice(edges[piece.start], edges[piece.stop])
                    updated[states], choices[states] = result[1:]
                    changes += result[0]
        finally:
            for future in filter(None, futures):
                future.cancel()
        return changes

    def _submit(self, packed: bytes | None, values: np.ndarray, piece: range) -> Any:
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the size
                return self._executor.submit(_back_up, self._key, packed, values, piece)
        except Exception as error:
            return self._note(error)

    def _result(self, future: Any) -> Any:
        """Dask gives a lost worker's task to another, but waits for ever if none is left."""
        try:
            while not wait([future], _PATIENCE).done:
                if self._client and not self._client.nthreads():
                    raise ConnectionError("no worker is left")
            return future.result()
        except Exception as error:
            return self._note(error)

    def _note(self, error: Exception) -> None:
        if not self._warned:
            logging.getLogger("bellmark").warning(f"A worker's share is done here: {brief(error)}.")
        self._warned = True


def _back_up(key: str, packed: bytes | None, values: np.ndarray, piece: range) -> Any:
    with _lock:
        if key not in _latest:
            if packed is None:
                return _UNKNOWN
            _latest.clear()
            _latest[key] = BlockOperator(cloudpickle.loads(packed))
        operator = _latest[key]
    updated, choices = np.empty(operator.size), np.empty(operator.size, np.int32)
    changes = operator.back_up_blocks(np.array(values), updated, choices, piece)
    states = slice(*operator.rows.edges[[piece.start, piece.stop]])
    return changes, updated[states].copy(), choices[states].copy()
