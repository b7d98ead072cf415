"""Tasks that run side by side, and whose results are taken in their own order."""

from collections.abc import Callable, Sequence
from threading import Condition
from typing import Any


class OrderedMap:
    """Each thread that calls `run` starts the oldest task, and passes on what results are due.

    Tasks run at most `ahead` of the consumer, which bounds the memory of waiting results.
    The consumer runs on one of those threads, so it must not wait for them.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        tasks: Sequence[tuple[Any, ...]],
        consume: Callable[[int, Any], object],
        ahead: int,
    ) -> None:
        self._function, self._tasks, self._consume, self._ahead = function, tasks, consume, ahead
        self._n_started = self._n_consumed = 0
        self._waiting: dict[int, Any] = {}
        self._changed = Condition()

    def run(self) -> None:
        try:
            while (index := self._next_task()) is not None:
                self._waiting[index] = self._function(*self._tasks[index])
                self._consume_due()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """No more tasks start, and no more results are passed on."""
        with self._changed:
            self._n_started, self._n_consumed = len(self._tasks), len(self._tasks)
            self._changed.notify_all()

    def _next_task(self) -> int | None:
        with self._changed:
            self._changed.wait_for(lambda: self._n_started < self._n_consumed + self._ahead)
            if self._n_started == len(self._tasks):
                return None
            self._n_started += 1
            return self._n_started - 1

    def _consume_due(self) -> None:
        """Only the thread that takes out the due result goes on, so one consumes at a time."""
        while True:
            with self._changed:
                if (index := self._n_consumed) not in self._waiting:
                    return
                result = self._waiting.pop(index)
            self._consume(index, result)
            del result
            with self._changed:
                self._n_consumed = max(self._n_consumed, index + 1)
                self._changed.notify_all()
