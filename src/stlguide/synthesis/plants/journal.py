"""Running trials, each saved as it ends so that none is ever run twice."""

import inspect
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stlguide.control.controller import Controller
from stlguide.control.loading import restore
from stlguide.control.storage import encode, read
from stlguide.expr.tree import to_rows
from stlguide.problem.problem import Problem
from stlguide.runtime.atomic import check_writable, write_atomically
from stlguide.runtime.errors import located
from stlguide.runtime.executors import run_jobs
from stlguide.runtime.fingerprint import digest
from stlguide.stl.predicates import margin_of
from stlguide.stl.tree import Temporal, margins, subformulas
from stlguide.synthesis.plants.trials import Plant, Trial, run_trial


class Journal:
    """The trials so far, in order. Those found under `folder` are taken instead of being run.

    Each experiment (problem, plant, method and seed) has its own subfolder, so trials of another
    are neither reused nor overwritten. A trial's file is its controller's, plus the recorded run.
    """

    def __init__(
        self,
        problem: Problem,
        plant: Plant,
        method: str,
        seed: int,
        folder: str | PathLike[str] | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.trials: list[Trial] = []
        self.resumed, self._problem = 0, problem
        self.crashes = 0  # in a row, in this process
        self.folder: Path | None = None
        self._run, self._seed, self._executor = partial(_run_job, problem, plant), seed, executor
        if folder is not None:
            name, self._revision = _identify(plant)
            self.folder = Path(folder) / digest([_describe(problem), name, method, seed])
            check_writable(self._path(0))

    def run(self, policies: Sequence[Controller]) -> list[Trial]:
        """The next trials, one for each policy, run side by side if there are workers."""
        first = len(self.trials)
        batch = {first + place: self._saved(first + place) for place in range(len(policies))}
        missing = [number for number, trial in batch.items() if trial is None]
        self.resumed += len(batch) - len(missing)
        jobs = [(policies[number - first], self._seed_of(number)) for number in missing]
        try:
            for index, trial in run_jobs(self._run, jobs, self._executor):
                self._save(missing[index], trial)
                batch[missing[index]] = trial
        finally:  # after Ctrl-C the finished ones still count
            self.trials += [trial for trial in batch.values() if trial]
        for number in missing:
            self.crashes = self.crashes + 1 if self.trials[number].crashed else 0
        return self.trials[first:]

    def _saved(self, number: int) -> Trial | None:
        if self.folder is None or not self._path(number).exists():
            return None
        with located(str(self._path(number))):
            contents = read(self._path(number))
            arrays, notes = contents.arrays, contents.settings["trial"]
            run = arrays["trial_states"], arrays["trial_inputs"], notes["ending"], notes["crashed"]
            trial = Trial.judged(self._problem, restore(contents), *run)
            return replace(trial, outdated=notes["revision"] != self._revision)

    def _save(self, number: int, trial: Trial) -> None:
        # A plant that did not even start has taught nothing, and is tried again on resuming.
        if self.folder is None or (trial.crashed and not trial.steps):
            return
        stored = trial.policy.stored()
        arrays = {
            **stored.arrays,
            "trial_states": trial.run.states,
            "trial_inputs": trial.run.inputs,
        }
        notes = {"ending": trial.ending, "crashed": trial.crashed, "revision": self._revision}
        stored = replace(stored, arrays=arrays, settings={**stored.settings, "trial": notes})
        write_atomically(self._path(number), encode(stored))

    def _path(self, number: int) -> Path:
        assert self.folder is not None
        return self.folder / f"trial-{number + 1:04}.safetensors"

    def _seed_of(self, number: int) -> int:
        return int(np.random.SeedSequence([self._seed, number]).generate_state(1)[0])


def _run_job(problem: Problem, plant: Plant, job: tuple[Controller, int]) -> Trial:
    return run_trial(problem, plant, *job)


def _describe(problem: Problem) -> list[Any]:
    """What decides the trials, in a form that is the same in every process."""
    system, cost = problem.system, problem.cost
    graphs = [*system.equations, *margins(problem.task, *system.limits)]
    if cost:
        graphs += [cost.running, cost.final, *(margin_of(at) * rate for at, rate in cost.arrival)]
    shape = [
        [type(part).__name__, repr(part.window) if isinstance(part, Temporal) else ""]
        for part in subformulas(problem.task)
    ]
    numbers = [problem.start, problem.dt, problem.steps, problem.min_robustness]
    return [system.signals, system.continuous, to_rows(graphs), shape, numbers]


def _identify(plant: Any) -> tuple[str, str]:
    """The plant's name (its attribute `identity`, if any) and a digest of its source file."""
    if hasattr(plant, "identity"):
        return str(plant.identity), ""
    while isinstance(plant, partial):
        plant = plant.func
    code = plant if inspect.isroutine(plant) else type(plant)
    source = ""
    with suppress(OSError, TypeError):  # typed at a prompt, or built in
        source = inspect.getsource(inspect.getmodule(code) or code)
    return f"{code.__module__}:{code.__qualname__}", digest(source)
