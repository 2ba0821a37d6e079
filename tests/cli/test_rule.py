import runpy


def test_a_rule_is_printed_saved_and_taken_away(bellmark):
    said = bellmark("rule tandem-queue --capacity 4 --leaves 3 --save rule.bm --out policy.py")
    fields = bellmark.json("show rule.bm")
    assert fields["leaves"] == 3
    assert all(sentence in said for sentence in fields["sentences"])
    judged = bellmark.json("evaluate tandem-queue --capacity 4 --policy rule.bm")
    assert abs(judged["gap"] - fields["gap"]) < 1e-9
    assert runpy.run_path("policy.py")["action"]({"first": 0, "second": 0}).startswith("admit")


def test_an_exported_module_may_be_replaced_but_no_other_code(bellmark):
    for _ in range(2):
        bellmark("solve machine.csv --discount 0.9 --out policy.py")
    assert runpy.run_path("policy.py")["action"]("worn") == "fix"
    assert "would replace" in bellmark.refused("rule machine.csv --discount 0.9 --out shop.py")
