import itertools
import threading
import time

import pytest

from imagedata._parallel import parallel_map


@pytest.mark.parametrize("ahead", [None, 1, 3])
def test_results_come_in_order_and_an_error_in_its_place(ahead):
    def work(number):
        time.sleep(number % 3 * 0.002)
        return 10 // (10 - number)

    results = parallel_map(work, range(20), 4, ahead=ahead)
    assert list(itertools.islice(results, 10)) == [10 // (10 - number) for number in range(10)]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert list(parallel_map(work, [], 4, ahead=ahead)) == []


def test_an_error_drops_the_items_that_have_not_begun_and_waits_for_the_others():
    begun, ended = [], []

    def work(number):
        begun.append(number)
        time.sleep(0.1 if number else 0.02)
        ended.append(number)
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        list(parallel_map(work, range(100), 3))
    assert sorted(ended) == sorted(begun) and len(begun) < 100


def test_it_takes_no_more_items_than_it_may_run_ahead():
    items = itertools.count()
    assert list(itertools.islice(parallel_map(str, items, 2, ahead=4), 3)) == ["0", "1", "2"]
    assert next(items) == 7


def test_more_threads_start_when_results_are_slow():
    together = threading.Barrier(6, timeout=30)
    assert sorted(parallel_map(lambda _: together.wait(), range(6), 2, widen=[(0.01, 6)])) == list(range(6))
