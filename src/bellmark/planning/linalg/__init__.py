"""The linear algebra of Markov chains."""
