"""n-step TD on a random walk of 19 states (Sutton and Barto, figure 7.2). Writes random_walk.png.

Looking a few steps ahead beats both one step and the whole episode.
"""

import matplotlib.pyplot as plt
import numpy as np

import bellmark as bm

lengths = [2**power for power in range(10)]
alphas = [0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1]
study = bm.compare(
    bm.problems.random_walk(),
    bm.variants(bm.TD, n=lengths, alpha=alphas),
    policy=lambda place: "step",
    episodes=10,
    seeds=100,
)
errors = study.array("error").mean(axis=(1, 2)).reshape(len(lengths), len(alphas))

figure, ax = plt.subplots(layout="constrained")
ax.set_prop_cycle(color=plt.colormaps["viridis"](np.linspace(0, 0.95, len(lengths))))
ax.plot(alphas, errors.T, marker=".", label=[f"n = {n}" for n in lengths])
ax.set(xlabel="α", ylabel="RMS error over the first 10 episodes", ylim=(0.25, 0.56))
ax.set_title("Mean of 100 seeds", fontsize="medium")
figure.legend(loc="outside right center", frameon=False)
figure.savefig("random_walk.png", dpi=150)
