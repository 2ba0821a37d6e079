"""What each kind of problem says of a tree, and the rule that comes of it."""
