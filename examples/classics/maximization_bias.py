"""Maximisation bias (Sutton and Barto, example 6.7). Writes maximization_bias.png.

Going left loses on average, but the best of several noisy estimates makes it look good.
"""

from matplotlib.ticker import FuncFormatter

import bellmark as bm

learners = {
    "Q-learning": bm.QLearning(alpha=0.1, epsilon=0.1),
    "Double Q-learning": bm.DoubleQLearning(alpha=0.1, epsilon=0.1),
}
study = bm.compare(bm.problems.maximization_bias(), learners, episodes=300, seeds=500, points=60)

# An episode that goes left takes two steps, and one that goes right takes one.
ax = bm.plot.curves(study, measure="episode_length")
ax.yaxis.set_major_formatter(FuncFormatter(lambda length, _: f"{length - 1:.0%}"))
ax.axhline(1.05, color="grey", linestyle="--", linewidth=1)  # the least that ε = 0.1 allows
ax.set(ylabel="episodes that go left", ylim=(1, 2))
ax.figure.savefig("maximization_bias.png", dpi=150)
