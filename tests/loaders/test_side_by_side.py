import subprocess
import sys
import threading

import pytest

from loaders.format.side_by_side import side_by_side


def test_items_run_at_once_and_their_results_keep_their_order():
    together, before = threading.Barrier(3, timeout=30), set(threading.enumerate())

    def square(number):
        together.wait()
        return number**2

    assert side_by_side(square, range(6), 3) == [0, 1, 4, 9, 16, 25]
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("error", [OSError, SystemExit])
def test_a_failure_of_any_kind_reaches_the_caller_and_no_more_is_begun(error):
    begun = []

    def fail_at_two(number):
        begun.append(number)
        if number == 2:
            raise error("two")

    with pytest.raises(error, match="two"):
        side_by_side(fail_at_two, range(9), 1)
    assert begun == [0, 1, 2]


def test_stalled_transfers_hold_up_neither_a_forked_child_nor_the_end_of_the_program():
    program = """
import os, threading, time
from loaders.format.side_by_side import side_by_side

begun = threading.Barrier(3)
def stall(_):
    begun.wait()
    time.sleep(600)

threading.Thread(target=side_by_side, args=(stall, range(5), 2), daemon=True).start()
begun.wait()
if os.fork():
    os.wait()
print(side_by_side(abs, [-1, -2], 2))
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60)
    assert output == "[1, 2]\n" * 2
