"""How much work a search has done, and whether its time is up."""

import math
import time


class OutOfTime(Exception):
    pass


class Meter:
    """`work` is an estimate in milliseconds, made from counts alone.

    Budgets are set in it and not on the clock, so that a seed gives one result on any machine.
    """

    def __init__(self) -> None:
        self.work, self.polished = 0.0, 0
        self.deadline = math.inf  # on `time.perf_counter`

    def add(self, work: float) -> None:
        self.work += work
        if time.perf_counter() > self.deadline:
            raise OutOfTime
