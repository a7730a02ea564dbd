import numpy as np

from corpusmill.cleaning.verdicts import Verdicts
from corpusmill.rules.reasons import in_order
from corpusmill.shards.arrow import write_columns
from corpusmill.shards.verdicts import VERDICTS, JudgedShard


def test_any_reason_is_kept_through_joining_and_a_file_and_the_first_one_wins(tmp_path):
    first, second = Verdicts.keeping(3), Verdicts.keeping(2)
    first.drop("my_score", np.array([0, 2]))
    first.drop("empty", np.array([True, True, False]))
    second.drop("unused", np.zeros(2, bool))
    second.drop("empty", np.array([1]))
    shard = JudgedShard(Verdicts.joined([first, second]), np.zeros(5, np.uint8))
    write_columns(tmp_path / "file", {VERDICTS.name: shard})
    both = VERDICTS.read(tmp_path / "file").verdicts
    reasons = [both.reasons[code] for code in both.codes]
    assert reasons == ["my_score", "empty", "my_score", "kept", "empty"]
    assert both.dropped(np.arange(4)) == {"my_score": 2, "empty": 1}


def test_our_reasons_are_in_the_order_of_the_rules_and_others_follow_by_name():
    found = ["zeta", "max_len", "alpha", "hook", "duplicate", "hook"]
    assert in_order(found) == ["hook", "duplicate", "max_len", "alpha", "zeta"]
