"""How to train: our recipes, and the paper's."""

from dataclasses import dataclass

from stlguide.control.network import Design
from stlguide.runtime.entries import as_choice, check_fields
from stlguide.runtime.errors import InputError

_MOST_EXPERIENCE = 20_000_000  # they are held in memory


@dataclass(frozen=True)
class Penalty:
    """The paper's (7): alpha xi + weight / (1 + exp(-beta weight (xi - 1))), from xi = 0 up."""

    alpha: float
    beta: float
    weight: float
    width: float  # Gamma - gamma


@dataclass(frozen=True)
class Recipe:
    """How `train` learns a guide. On a simulator only `experience` and `fitting_steps` count."""

    design: Design = "scene"
    routes: int = 3  # that the network can be asked for
    examples: int = 1024  # problems for PI2 to solve
    grid: float | None = None  # instead, three problems from each start on a grid of this spacing
    depths: tuple[float, float] = (0.8, 3.0)  # of ramps; below 1 a run starts outside its funnel
    levels: tuple[float, float] = (0.5, 1.5)  # of funnels, as multiples of the margin
    omission: float = 0.12  # how often a predicate that the task always keeps is left free
    penalty: Penalty | None = None  # by default the linear term alone, scaled to the problem
    imitation_steps: int = 800
    optimiser: str = "adam"  # or "sgdr", gradient descent with warm restarts
    batch: int = 1024  # data points in a step of imitation
    dropout: float = 0.0
    tuning_steps: int = 800  # of descent through the guide's own rollouts
    experience: int = 1_000_000  # steps of a simulator to explore
    fitting_steps: int = 30_000  # of descent on the model of its step

    def __post_init__(self) -> None:
        check_fields(self)
        as_choice("optimiser", self.optimiser, ("adam", "sgdr"))
        if min(self.routes, self.examples, self.batch) < 1:
            raise InputError("a recipe needs at least one route, example and point in a batch")
        if not (1 <= self.experience <= _MOST_EXPERIENCE and self.fitting_steps >= 1):
            raise InputError(
                f"a recipe needs at least one fitting step, and 1 to {_MOST_EXPERIENCE} steps of "
                "experience"
            )


NAMED = {
    "default": Recipe(),
    "any-scene": Recipe(design="any-scene", routes=4, omission=0, tuning_steps=400),
    "paper": Recipe(
        design="paper",
        routes=1,
        grid=1 / 3,
        depths=(0.85, 1.25),
        levels=(1, 1),
        omission=0,
        penalty=Penalty(alpha=0.05, beta=10, weight=10, width=0.3),
        imitation_steps=80 * 250,
        optimiser="sgdr",
        dropout=0.1,
        tuning_steps=0,
    ),
}


def recipe_called(name: str | Recipe) -> Recipe:
    return name if isinstance(name, Recipe) else NAMED[as_choice("recipe", name, NAMED)]
