"""Short rules: a few tests on the parts of the state, chosen for the value that they earn."""
