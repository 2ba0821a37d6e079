"""The Dyna maze (Sutton and Barto, figure 8.2). Writes dyna_maze.png.

Practice on a learned model takes the place of real episodes.
"""

import bellmark as bm

learners = bm.variants(bm.DynaQ(alpha=0.1, epsilon=0.1), planning=[0, 5, 50])
study = bm.compare(bm.problems.dyna_maze(), learners, episodes=50, seeds=100)

ax = bm.plot.curves(study, measure="episode_length")
ax.set(xlim=(2, 50), ylim=(0, 800))  # the first episode is a blind search for all of them
ax.figure.savefig("dyna_maze.png", dpi=150)
