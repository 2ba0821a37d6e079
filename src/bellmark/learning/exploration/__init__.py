"""How a learner chooses what to try."""
