"""Runs a function as the ranks of a group, in forked processes."""

import multiprocessing
import os
import time
import traceback
from pathlib import Path

BUILD = Path(os.environ["TESTED_BUILD"])
PATIENCE = 240  # seconds, on a machine that may be very busy
processes = multiprocessing.get_context("fork")


class Ranks:
    """`body(rank)` runs in each. Those still there at the end of the `with` are killed."""

    def __init__(self, size, body):
        self._pipes = [processes.Pipe(duplex=False) for _ in range(size)]
        self.processes = [processes.Process(target=self._run, args=(body, rank)) for rank in range(size)]

    def _run(self, body, rank):
        try:
            outcome = (True, body(rank))
        except BaseException:
            outcome = (False, traceback.format_exc())
        self._pipes[rank][1].send(outcome)

    def __enter__(self):
        for process in self.processes:
            process.start()
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.join()

    def results(self, ranks=None):
        """What they return, once they have ended in good order."""
        outcomes = []
        for rank in range(len(self.processes)) if ranks is None else ranks:
            process, pipe = self.processes[rank], self._pipes[rank][0]
            until(lambda: pipe.poll() or not process.is_alive())  # noqa: B023
            outcomes.append(pipe.recv() if pipe.poll() else (False, f"rank {rank} ended with {process.exitcode}"))
            until(lambda: not process.is_alive())  # noqa: B023
            if process.exitcode != 0:
                outcomes.append((False, f"rank {rank} ended with {process.exitcode}"))
        if failures := [text for succeeded, text in outcomes if not succeeded]:
            raise AssertionError("\n".join(failures))
        return [result for _, result in outcomes]


def on_ranks(size, body):
    with Ranks(size, body) as ranks:
        return ranks.results()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it took too long"
        time.sleep(0.01)
    return result


def error_of(action):
    try:
        action()
    except (RuntimeError, ValueError) as error:
        return str(error)
    return "no error"
