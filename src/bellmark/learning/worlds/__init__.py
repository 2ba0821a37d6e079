"""What a learner acts in: a model, a log or a Python simulator, behind one interface."""
