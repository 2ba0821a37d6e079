import pickle

import bellmark as bm
from bellmark.base.errors import brief
from bellmark.base.messages import Remedy, Setting


def as_flag(setting):
    return f"--{setting.name} {'' if setting.value is ... else setting.value}".strip()


def test_each_interface_words_the_settings_and_leaves_a_users_text_alone():
    remedy = Remedy("Give {discount} or {} for {}.", Setting("horizon"), "{x}=1", discount=0.9)
    error = bm.ModelError("State 'discount=1' {is} odd.", remedy)
    assert str(error) == "State 'discount=1' {is} odd. Give discount=0.9 or horizon= for {x}=1."
    assert error.message.worded(as_flag) == (
        "State 'discount=1' {is} odd. Give --discount 0.9 or --horizon for {x}=1."
    )


def test_a_remedy_survives_wrapping_and_pickling():
    inner = bm.ModelError("No end.", Remedy("Give {horizon}.", horizon=5))
    copy = pickle.loads(pickle.dumps(bm.ConvergenceError("It failed.", inner.message, partial=3)))
    assert copy.message.worded(as_flag) == "It failed. No end. Give --horizon 5."
    assert copy.partial == 3


def test_a_long_value_is_quoted_briefly():
    assert len(brief([dict.fromkeys(range(500), "x" * 1000)] * 12)) < 400
    assert brief((1, "a")) == "(1, 'a')"
