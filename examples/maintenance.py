"""When to repair a machine, given a spreadsheet of how it wears."""

from pathlib import Path

import bellmark as bm

machine = bm.from_table(Path(__file__).with_name("machine.csv"), discount=0.95)
best = bm.solve(machine)
for state in machine.states:
    print(f"{state:7} {best.action(state):8} worth {best.value(state):,.0f}")
