import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellmark as bm
from bellmark.sources.cases import read_cases

LOG = """user,risk,tier,action,reward,propensity,available_actions
7,0.5,pro,call,1,0.25,none|call|Visit
3,1.5,,none,0,50%,none | call
7,,basic,visit,3,1,visit|mail
"""
COLUMNS = {"state": ["risk", "tier"], "episode": "user"}


def offers(log):
    return [set(log.choices.actions.take(np.flatnonzero(row))) for row in log.available]


def test_propensities_offers_and_owners_follow_their_rows(saved):
    log = bm.from_log(saved(LOG), columns=COLUMNS, discount=0.9)
    assert (log.propensity.tolist(), log.owner.tolist()) == ([0.5, 0.25, 1], [0, 1, 1])
    assert offers(log) == [{"none", "call"}, {"none", "call", "visit"}, {"visit", "mail"}]
    assert offers(bm.from_log(log.to_frame(), discount=0.9)) == offers(log)


@pytest.mark.parametrize("names", [(0, 1, 2), ("x", "y z", "w")])
@pytest.mark.parametrize("way", [dict, pd.DataFrame, pl.DataFrame, "csv"])
def test_offers_may_be_lists(saved, names, way):
    rows = {"action": names[:2], "reward": [1, 2], "available": [list(names), [names[1]]]}
    source = saved(pd.DataFrame(rows).to_csv(index=False)) if way == "csv" else way(rows)
    assert offers(bm.from_log(source, horizon=1)) == [set(names), {names[1]}]


def test_a_propensity_moves_with_its_action(saved):
    text = "ep,s,a,r,propensity\n1,a,,,\n1,b,x,1,0.2\n1,c,y,2,0.7\n"
    assert bm.from_log(saved(text), discount=0.9).propensity.tolist() == [0.2, 0.7]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("none,0,", ",0,", "row 3, the action is missing"),
        ("none,0,", "none,,", "row 3, the reward is missing"),
        ("call,1,", "call,,", "row 2, the reward is missing"),
        ("50%", "0", "row 3, the propensity must be"),
        ("50%", "", "row 3, the propensity must be"),
        ("visit|mail", "mail", "row 4, the action taken is not among"),
    ],
)
def test_a_fault_names_its_row_and_column(saved, old, new, message):
    text = LOG + "5,1,pro,none,2,1,none\n"
    with pytest.raises(bm.ModelError, match=message):
        bm.from_log(saved(text.replace(old, new)), columns=COLUMNS, discount=0.9)


@pytest.mark.parametrize("seed", range(3))
def test_the_chance_of_treatment_is_not_taken_for_that_of_the_action(seed):
    rng = np.random.default_rng(seed)
    chance = rng.uniform(0.1, 0.5, 2000)
    treated = rng.random(2000) < chance
    rows = {"action": np.where(treated, "treat", "wait"), "reward": rng.normal(size=2000)}
    assert bm.from_log(rows | {"pscore": np.where(treated, chance, 1 - chance)}, horizon=1)
    with pytest.raises(bm.ModelError, match="chance of 'treat' on every row"):
        bm.from_log(rows | {"pscore": chance}, horizon=1)


def test_a_log_may_have_no_state():
    rows = {"action": ["a", "b"], "reward": [0, 1]}
    assert bm.from_log(rows, horizon=1).states == ((),)
    with pytest.raises(bm.ModelError, match=r"'state': \['age'\].*'state': None"):
        bm.from_log(rows | {"age": [3, 4]}, horizon=1)
    log = bm.from_log(rows | {"age": [3, 4]}, columns={"state": None}, horizon=1)
    assert read_cases({"age": [1, 2, 3]}, log.state_space).states.shape == (3, 0)


def test_raw_values_are_kept_beside_their_bins(saved):
    log = bm.from_log(saved(LOG), columns=COLUMNS, bins={"risk": [1]}, discount=0.9)
    assert log.states.take(log.state) == [("[1, inf)", None), ("[-inf, 1)", "pro"), (None, "basic")]
    rows = log.to_frame().select("risk", "next_risk", "next_tier").rows()
    assert rows == [(1.5, None, None), (0.5, None, "basic"), (None, None, None)]


def test_cases_are_read_as_the_log_was(saved):
    log = bm.from_log(saved(LOG), columns=COLUMNS, discount=0.9)
    text = "Today\n\nid;Tier;Risk (%);available\n007;PRO;2,5;Call|none\n008;;;\n009;new;NA;mail\n"
    cases = read_cases(saved(text), log.state_space, actions=log.choices.actions)
    assert cases.table.columns == ["id", "Tier", "Risk (%)", "available"]
    assert cases.table.schema["Tier"] == pl.String
    assert cases.table["id"].to_list() == ["007", "008", "009"]
    assert cases.states.rows() == [(2.5, "pro"), (None, None), (None, "new")]
    assert cases.available.to_list() == [["call", "none"], None, ["mail"]]


def test_cases_must_have_the_parts_that_matter(saved):
    space = bm.from_log(saved(LOG), columns=COLUMNS, discount=0.9).state_space
    with pytest.raises(bm.ModelError, match="no column 'tier'"):
        read_cases({"risk": [1.0]}, space)
    with pytest.raises(bm.ModelError, match="row 3, the risk is 'high'"):
        read_cases(saved("risk,tier\n1,pro\nhigh,pro\n"), space)
    lacking = read_cases({"risk": [1.5, None]}, space, optional=["tier"])
    assert lacking.states.rows() == [(1.5, None), (None, None)]
    renamed = read_cases(
        {"plan": ["pro"], "score": [3]}, space, columns={"state": ["score", "plan"]}
    )
    assert renamed.states.to_dicts() == [{"risk": 3, "tier": "pro"}]


@pytest.mark.parametrize("header", ["state", "condition", "machine"])
def test_cases_of_plain_states(saved, header):
    model = bm.problems.machine_replacement()
    cases = read_cases(saved(f"{header}\n{model.states[1]}\n"), model.state_space)
    assert model.states.positions(cases.states).tolist() == [1]
