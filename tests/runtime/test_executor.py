import time
from contextlib import closing

import numpy as np
import pytest

from scalekpca.runtime.executor import RESULTS_PER_THREAD, Threads


@pytest.fixture
def threads():
    with closing(Threads(4, progress=False)) as threads:
        yield threads


def test_results_come_in_order_and_few_wait(threads):
    started, consumed = [], []

    def task(index, pause):
        started.append(index)
        time.sleep(pause)
        return -index

    def consume(index, result):
        assert len(started) <= index + 4 * RESULTS_PER_THREAD
        consumed.append((index, result))

    pauses = np.random.default_rng(0).exponential(1e-3, 300)
    threads.each("Working", task, list(enumerate(pauses)), consume)
    assert consumed == [(index, -index) for index in range(300)]


@pytest.mark.parametrize("failing", ["task", "consumer"])
def test_a_failure_stops_the_work_and_frees_the_threads(threads, failing):
    started = []

    def fail_in(stage, index):
        started.append(index)
        return 1 / (stage != failing or index != 5)

    with pytest.raises(ZeroDivisionError):
        tasks = [("task", index) for index in range(1000)]
        threads.each("Working", fail_in, tasks, lambda index, _: fail_in("consumer", index))
    assert max(started) < 5 + 4 * RESULTS_PER_THREAD
    assert threads.gather("Working", abs, [(-1,)] * 50) == [1] * 50
