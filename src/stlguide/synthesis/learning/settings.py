"""The settings of the online stage: ours, and the paper's."""

from dataclasses import dataclass, field

from stlguide.errors import InputError, unknown
from stlguide.guides.feedforward import NOISES, Noise
from stlguide.pi2 import Rule


@dataclass(frozen=True)
class Settings:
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

    def __post_init__(self) -> None:
        if self.noise not in NOISES:
            raise unknown("noise", self.noise, NOISES)
        if self.penalty not in ("linear", "cubic"):
            raise unknown("penalty", self.penalty, ("linear", "cubic"))
        for name in ("samples", "candidates", "spread"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"{name} must be positive, not {value}")


NAMED = {
    "default": Settings(),
    "paper": Settings(
        samples=25,
        noise="walk",
        rule=Rule(sharpness=10, quantile=1, adaptation=0.1),
        penalty="cubic",
        additive=True,
        width=0.3,
        candidates=1,
        search_funnels=False,
        adapt_funnels=False,
    ),
}


def settings_called(name: str | Settings) -> Settings:
    if isinstance(name, Settings):
        return name
    if name not in NAMED:
        raise unknown("settings", name, NAMED)
    return NAMED[name]
