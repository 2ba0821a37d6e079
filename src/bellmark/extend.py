"""What it takes to write a learner of your own. See docs/architecture.md."""

from bellmark._jit import record, struct
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent, Target
from bellmark.learning.loop_learner import ActiveLearner, LoopLearner, TemporalDifference
from bellmark.learning.space import Space

__all__ = [
    "ActiveLearner",
    "Agent",
    "LoopLearner",
    "Space",
    "Step",
    "Target",
    "TemporalDifference",
    "record",
    "struct",
]
