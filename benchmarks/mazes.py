"""Random 20×11 mazes with two ghosts, two capsules and about 100 food."""

from itertools import pairwise

import numpy as np

WIDTH, HEIGHT = 20, 11


def random_maze(seed: int) -> str:
    """Corridors on a grid. The seed also sets how many loops and dead ends there are, whether the
    halves mirror each other, and whether the ghosts start together.
    """
    rng = np.random.default_rng(seed)
    mirrored, braided, loops = rng.random() < 0.5, rng.uniform(0.5, 1.2), rng.uniform(0.0, 0.2)
    columns = [1, 3, 5, 7, 9] if mirrored else [*range(1, 11, 2), *range(12, 19, 2)]
    rows = range(1, HEIGHT, 2)
    grid = np.full((HEIGHT, WIDTH), "%")
    nodes = [(y, x) for y in rows for x in columns]
    links = [((y, a), (y, b)) for y in rows for a, b in pairwise(columns)]
    links += [((y, x), (y + 2, x)) for y in rows[:-1] for x in columns]
    group, degree = {node: node for node in nodes}, dict.fromkeys(nodes, 0)

    def carve(a: tuple[int, int], b: tuple[int, int]) -> None:
        grid[a[0] : b[0] + 1, a[1] : b[1] + 1] = "."
        degree[a], degree[b] = degree[a] + 1, degree[b] + 1

    spare = []
    for a, b in (links[at] for at in rng.permutation(len(links))):
        if group[a] == group[b]:
            spare.append((a, b))
        else:
            carve(a, b)
            group = {node: group[a] if g == group[b] else g for node, g in group.items()}
    for a, b in spare:
        if rng.random() < (braided if min(degree[a], degree[b]) == 1 else loops):
            carve(a, b)
    if mirrored:
        grid[:, WIDTH // 2 :] = grid[:, : WIDTH // 2][:, ::-1]

    cells = np.argwhere(grid == ".")
    home = cells[rng.integers(len(cells))]
    cells = cells[np.argsort(np.abs(cells - home).sum(axis=1), kind="stable")]
    second = 1 if rng.random() < 0.6 else rng.integers(1, len(cells) // 3)
    grid[tuple(cells[: max(len(cells) - 103, 0)].T)] = " "
    far = rng.choice(np.arange(len(cells) // 2, len(cells)), 3, replace=False)
    grid[tuple(cells[[0, second, *far]].T)] = list("GGPoo")
    return "\n".join(map("".join, grid))
