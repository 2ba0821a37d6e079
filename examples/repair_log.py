"""What to do differently, given half a year of records for each of 60 machines."""

from pathlib import Path

import bellmark as bm

advice = bm.recommend(bm.from_log(Path(__file__).with_name("repairs.csv"), discount=0.95))
print(advice.to_frame())
print("As logged:  ", advice.logged_value)
print("As advised: ", advice.value)
print("Improvement:", advice.improvement)
