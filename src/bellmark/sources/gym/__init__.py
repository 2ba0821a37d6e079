"""Gymnasium environments, as models where that is safe and as simulators otherwise."""
