"""Training a guide, from examples to its held-out score."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

import numpy as np

from stlguide.control.network import Weights
from stlguide.evaluate.device import compile_
from stlguide.expr.tree import Expr
from stlguide.guided.guides.guide import Guide, Purpose, input_limits
from stlguide.guided.training import examples, identification
from stlguide.guided.training.checkpoint import Checkpoint
from stlguide.guided.training.distribution import Distribution, Ranges, start_box
from stlguide.guided.training.examples import Job, Solutions, Syllabus
from stlguide.guided.training.exploration import Experience, Explorer, first_steps
from stlguide.guided.training.gradient import GradientDescent
from stlguide.guided.training.imitation import dataset, imitation
from stlguide.guided.training.recipe import Recipe, recipe_called
from stlguide.guided.training.tuning import every_route, tuning
from stlguide.problem.description import describe
from stlguide.problem.problem import Problem, check_problem
from stlguide.runtime.atomic import check_writable
from stlguide.runtime.entries import as_items, as_path, as_seed, as_table, check_type
from stlguide.runtime.errors import InputError, located
from stlguide.runtime.executors import run_jobs
from stlguide.runtime.fingerprint import digest

# Told the share of the work that is done, and what is being done.
Watcher = Callable[[float, str], None]

_MOST_STEPS = 2000


def train(
    problem: Problem,
    ranges: Ranges | None = None,
    *,
    out: str | PathLike[str] | None = None,
    seed: int = 0,
    recipe: str | Recipe = "default",
    executor: Executor | None = None,
    watcher: Watcher = lambda fraction, stage: None,
) -> Guide:
    """A guide for the problem's system, predicates and cost, from starts within `ranges`.

    On a simulator it learns a model of the steps, and serves any task and cost.
    `ranges` gives (lowest, highest) by state; other states start as in the problem. `recipe` is
    "default", "any-scene", "paper" or a Recipe. The guide is saved as `out`, if given. Until then
    the work is kept in `out` + ".partial", and the same call goes on from there.
    """
    began, recipe = time.perf_counter(), recipe_called(recipe)
    check_problem(problem)
    if problem.augmented is not problem or problem.system.saturation.levels:
        raise InputError(
            "a guide is a smooth function of the present state, so its problem can have "
            "no prev, no delay and no whole-number inputs"
        )
    if (seed := as_seed(seed)) >= 2**63:
        raise InputError(f"the seed must be below 2^63, not {seed}")
    check_type("executor", executor, Executor | None, "an executor, as from open_executor")
    check_type("watcher", watcher, Callable, "a function")
    spans = _spans({} if ranges is None else ranges)
    syllabus = Syllabus(problem, tuple(sorted(spans)), recipe, seed)
    if out is not None:
        check_writable(as_path("out", out))
    checkpoint = Checkpoint(None if out is None else f"{out}.partial", _identity(syllabus))
    learn = _model_of_steps if problem.system.simulator else _policy
    try:
        learnt = learn(syllabus, checkpoint, executor, watcher)
    except BaseException:
        checkpoint.save()
        raise

    record = {"ranges": dict(spans), "seed": seed, "recipe": asdict(recipe), **learnt.record}
    arrays = {name: np.asarray(values) for name, values in learnt.weights.items()}
    record["seconds"] = time.perf_counter() - began
    guide = replace(learnt, weights=arrays, record=record)
    if out is not None:
        guide.save(out)
    checkpoint.discard()
    return guide


def _policy(
    syllabus: Syllabus, checkpoint: Checkpoint, executor: Executor | None, watcher: Watcher
) -> Guide:
    """On equations: examples from PI2, their imitation, and tuning through the network's runs."""
    distribution, seed = examples.distribution_of(syllabus), syllabus.seed
    if distribution.steps > _MOST_STEPS:
        raise InputError(f"training takes at most {_MOST_STEPS} steps, not {distribution.steps}")
    held_out, *solved = _examples(examples.jobs_for(syllabus), checkpoint, executor, watcher)
    typical_cost = float(np.median([found.typical_cost for _, found in solved]))
    features, targets = dataset(distribution, solved)
    architecture = distribution.learnt.law.architecture
    assert architecture
    points = features.reshape(-1, features.shape[-1]).T
    weights: Weights = architecture.initial(points, np.random.default_rng(seed))
    stages = (
        imitation(distribution, features, targets, seed),
        tuning(distribution, typical_cost, seed),
    )
    marks = 0.2, 0.3 if syllabus.recipe.tuning_steps else 1.0, 1.0
    for stage, *span in zip(stages, marks, marks[1:], strict=False):
        weights = _descend(stage, weights, checkpoint, watcher, *span)
    score = _held_out_score(distribution, weights, *held_out)
    record = {"held_out": score, "examples": sum(job.size for job, _ in solved)}
    scene = distribution.scene
    purpose = _purpose(syllabus.problem, scene.labels, scene.margins if scene.labels else ())
    return Guide(purpose, distribution.blueprint, weights, record)


def _model_of_steps(
    syllabus: Syllabus, checkpoint: Checkpoint, executor: Executor | None, watcher: Watcher
) -> Guide:
    """On a simulator: exploration, and a network that fits what was seen."""
    problem, recipe, seed = syllabus.problem, syllabus.recipe, syllabus.seed
    if recipe.design == "paper":
        problem.system.check_equations("the recipe 'paper'")
    starts = np.array(start_box(problem, dict(syllabus.ranges)))
    explorer = Explorer.of(problem, starts, recipe.experience, seed)
    names = {job: f"experience {job}" for job in range(explorer.jobs)}
    waiting = [job for job, name in names.items() if name not in checkpoint]
    for done, (job, found) in enumerate(explorer.run(waiting, executor), start=1):
        checkpoint.put(names[job], found)
        watcher(0.3 * (1 - (len(waiting) - done) / len(names)), "exploring")
    held_out, *parts = (Experience(*checkpoint.leaves(name)) for name in names.values())
    experience = Experience(*map(np.concatenate, zip(*parts, strict=True)))
    fixed = identification.constants(problem, experience, explorer.sizes)
    stage = identification.fitting(experience, fixed, recipe.fitting_steps, seed)
    weights = _descend(stage, identification.initial(fixed, seed), checkpoint, watcher, 0.3, 1.0)
    weights = {name: np.asarray(values) for name, values in {**weights, **fixed}.items()}
    record = {"held_out": identification.score(weights, held_out), "examples": len(experience[0])}
    return Guide(_purpose(problem, (), ()), None, weights, record)


def _spans(ranges: Ranges) -> list[tuple[str, tuple[float, float]]]:
    spans = []
    with located("ranges"):
        for name, given in as_table(ranges).items():
            check_type("each name", name, str)
            if len(ends := as_items(name, given, float)) != 2:
                raise InputError(f"{name} must be (lowest, highest), not {given}")
            spans.append((name, (float(ends[0]), float(ends[1]))))
    return spans


def _examples(
    jobs: list[Job], checkpoint: Checkpoint, executor: Executor | None, watcher: Watcher
) -> list[tuple[Job, Solutions]]:
    waiting = [job for job in jobs if f"examples {job.number}" not in checkpoint]
    for done, (index, found) in enumerate(run_jobs(examples.solve, waiting, executor), start=1):
        checkpoint.put(f"examples {waiting[index].number}", found)
        watcher(0.2 * (1 - (len(waiting) - done) / len(jobs)), "solving examples")
    return [(job, Solutions(*checkpoint.leaves(f"examples {job.number}"))) for job in jobs]


def _descend(
    stage: GradientDescent,
    weights: Weights,
    checkpoint: Checkpoint,
    watcher: Watcher,
    low: float,
    high: float,
) -> Weights:
    done, weights, state = checkpoint.get(stage.name, (0, weights, stage.optimiser.init(weights)))
    advance = stage.stepper()
    for step in range(int(done), stage.steps):
        # Drawn before waiting for the last step, so that the two overlap.
        data = stage.draw(step)
        weights, state = advance({k: np.asarray(v) for k, v in weights.items()}, state, data)
        checkpoint.put(stage.name, (step + 1, weights, state))
        watcher(low + (high - low) * (step + 1) / stage.steps, stage.name)
    return weights


def _held_out_score(
    distribution: Distribution, weights: Weights, job: Job, found: Solutions
) -> dict[str, float]:
    """The network alone, on its best route, against PI2 on problems that it has not seen."""

    def assess(weights: Weights, exercises: Any) -> Any:
        exercises = every_route(distribution, exercises)
        run = distribution.learnt.rollout(weights, exercises.start, exercises.references)
        return distribution.objective(exercises, run, found.typical_cost[0]).reshape(-1, job.size)

    own = np.fmin.reduce(np.asarray(compile_(assess)(weights, job.exercises(distribution.learnt))))
    theirs = np.fmin.reduce(found.objective)
    excess = (own - theirs) / (abs(theirs) + 1e-3 * found.typical_cost[0])
    excess = np.nan_to_num(excess[np.isfinite(theirs)], nan=1e9, posinf=1e9)
    return {
        "problems": len(excess),
        "median_excess": float(np.median(excess)) if len(excess) else 0.0,
        "within_5_percent": float((excess <= 0.05).sum() / max(len(excess), 1)),
    }


def _purpose(problem: Problem, labels: tuple[str, ...], margins: tuple[Expr, ...]) -> Purpose:
    system, cost = problem.system, problem.cost
    return Purpose(
        system.states,
        system.inputs,
        system.equations,
        input_limits(system),
        system.continuous,
        problem.dt,
        labels,
        margins,
        repr(cost) if cost else "",
    )


def _identity(syllabus: Syllabus) -> str:
    """Differs if anything that training depends on does."""
    # The task's text adds how its operators nest, which the description leaves out.
    problem: list[Any] = [describe(syllabus.problem), str(syllabus.problem.task)]
    if syllabus.problem.system.simulator:  # a function's name does not say what it does
        problem.append(first_steps(syllabus.problem).tolist())
    return digest([problem, syllabus.ranges, asdict(syllabus.recipe), syllabus.seed])
