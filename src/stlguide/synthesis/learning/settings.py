"""The settings of guided PI2 that have a name: ours, and the paper's."""

from stlguide.guided.online.settings import Settings
from stlguide.guided.pi2 import Rule
from stlguide.runtime.entries import as_choice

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
        preview=False,
    ),
}


def settings_called(name: str | Settings) -> Settings:
    return name if isinstance(name, Settings) else NAMED[as_choice("settings", name, NAMED)]
