"""A shop that sells bread for two days after it is delivered.

Solve it with `bellmark solve shop.py:model`.
"""

import bellmark as bm

DEMAND = {0: 0.1, 1: 0.2, 2: 0.3, 3: 0.25, 4: 0.15}
PRICE, COST, DISPOSAL = 5.0, 2.0, 0.5
MOST_ORDERED = 6


def outcomes(shelf, order):
    """`shelf` counts yesterday's loaves and today's. The order arrives tomorrow."""
    old, fresh = shelf
    for demand, chance in DEMAND.items():
        sold = min(demand, old + fresh)  # the old loaves go first
        wasted, kept = max(old - demand, 0), min(fresh, old + fresh - sold)
        yield chance, (kept, order), PRICE * sold - COST * order - DISPOSAL * wasted


model = bm.from_function(outcomes, start=(0, 0), actions=range(MOST_ORDERED + 1), discount=0.99)

if __name__ == "__main__":
    print(bm.solve(model).to_frame())
