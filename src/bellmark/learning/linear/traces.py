"""True online TD(λ) and Sarsa(λ) (van Seijen and others, 2016)."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent, Target
from bellmark.learning.linear.weights import LinearValues

_FADED, _LIFE = 1e-4, 3
"""Traces are settled when they have faded this far, and dropped at the third settlement with no
visit, by when they are below 1e-8 of what they were."""

_LEDGER = struct(held=np.int64, faded=np.float64, expected=np.float64)


@record
class DutchTraces(NamedTuple):
    """A step touches only the weights of its own features, however many traces are live.

    A trace is really `faded * eligibility`, and a weight `weight + owed * eligibility`. So all
    traces fade, and all weights move, by a change to one number. Settling makes these 1 and 0.
    """

    fade: float
    values: LinearValues
    live: np.ndarray
    ledger: np.ndarray

    def clear(self) -> None:
        self.settle(_LIFE)

    def settle(self, ageing: int) -> None:
        ledger, gauge, kept = self.ledger[0], self.values.gauge[0], 0
        for position in range(ledger.held):
            number = self.live[position]
            cell = self.values.cells[number]
            cell.weight += gauge.owed * cell.eligibility
            cell.life = max(cell.life - ageing, 0)
            cell.eligibility *= ledger.faded if cell.life else 0.0
            self.live[kept] = number
            kept += cell.life > 0
        ledger.held, ledger.faded, gauge.owed = kept, 1.0, 0.0

    def update(self, agent: Agent, step: Step, target: Target) -> None:
        values, ledger, clock = self.values, self.ledger[0], agent.clock[0]
        state, pair, predicted = step.state, step.pair, values.value(step.state, step.pair)
        values.count_visit(state, pair)
        alpha = agent.step_size.rate(clock, values.visits(state, pair) - 1)
        # How far this value has moved since it served as the last target.
        drift = predicted - ledger.expected if ledger.held else 0.0
        self.mark(state, pair, alpha, drift)
        values.gauge[0].owed += (agent.step_size.error(target, predicted) + drift) * ledger.faded
        if clock.noted < len(agent.journal):
            agent.note(values, state, pair, predicted, alpha, 1.0, target, predicted)
        ledger.expected = target.next_value
        ledger.faded *= self.fade * step.discount
        if ledger.faded < _FADED:
            self.settle(1)

    def mark(self, state: int, pair: int, alpha: float, drift: float) -> None:
        """trace += α (1 − trace·f) f, and weight −= α drift f."""
        slots, cells, ledger = self.values.slots, self.values.cells, self.ledger[0]
        start, stop = slots.span(state, pair)
        overlap, owed = 0.0, self.values.gauge[0].owed
        for position in range(start, stop):
            number, amount = slots.entry(state, pair, position)
            overlap += amount * cells[number].eligibility
        growth = 1.0 / ledger.faded - overlap
        for position in range(start, stop):
            number, amount = slots.entry(state, pair, position)
            cell = cells[number]
            stride = alpha * cell.pace * amount
            cell.eligibility += stride * growth
            cell.weight -= stride * (drift + owed * growth)
            if cell.life == 0:
                self.live[ledger.held] = number
                ledger.held += 1
            cell.life = _LIFE


def dutch_traces(fade: float, values: LinearValues) -> DutchTraces:
    ledger = np.zeros(1, _LEDGER)
    ledger["faded"] = 1.0
    return DutchTraces(fade, values, np.zeros(len(values.cells), np.int64), ledger)
