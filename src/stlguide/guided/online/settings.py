"""The settings of the online stage."""

from dataclasses import dataclass, field

from stlguide.guided.guides.feedforward import NOISES, Noise
from stlguide.guided.pi2 import Rule
from stlguide.runtime.entries import as_choice, check_fields
from stlguide.runtime.errors import InputError


@dataclass(frozen=True)
class Settings:
    """How guided PI2 samples and updates, for `solve(settings=...)`."""

    samples: int | None = None  # rollouts in a batch; by default it suits the budget
    noise: Noise = "knots"
    spread: float = 0.3  # of the first noise, as a share of the inputs that the guide needs
    rule: Rule = field(default_factory=Rule)
    # "linear" is scaled to the problem and reaches the margin. "cubic" is the paper's.
    penalty: str = "linear"
    additive: bool = False  # add the feedforward after the guide, not before it
    width: float = 0.0  # Gamma - gamma of derived funnels
    candidates: int = 4  # schedules and routes that race each other
    search_funnels: bool = True
    adapt_funnels: bool = True
    preview: bool = True  # plan along the funnels on a model that is fitted to the rollouts

    def __post_init__(self) -> None:
        as_choice("noise", self.noise, NOISES)
        as_choice("penalty", self.penalty, ("linear", "cubic"))
        check_fields(self)
        for name in ("samples", "candidates", "spread"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"{name} must be positive, not {value}")
