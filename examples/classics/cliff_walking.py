"""Cliff walking (Sutton and Barto, example 6.6). Writes cliff_walking.png.

Q-learning learns the path along the edge, and keeps falling off it while it explores.
Sarsa learns a longer path, and earns more meanwhile.
"""

import bellmark as bm

learners = {
    "Q-learning": bm.QLearning(alpha=0.5, epsilon=0.1),
    "Sarsa": bm.Sarsa(alpha=0.5, epsilon=0.1),
}
study = bm.compare(bm.problems.cliff(), learners, episodes=500, seeds=100, points=100)

ax = bm.plot.curves(study, measure="returns")
ax.set_ylim(-100, 0)
ax.figure.savefig("cliff_walking.png", dpi=150)
