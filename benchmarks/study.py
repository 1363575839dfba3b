"""The paper's simulation study, its Fig. 2, with its own settings and recipe."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from discs import MARGIN, PAPER, example
from learning import BEST, row, table, trained
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from stlguide.guided.online.learner import Learner
from stlguide.synthesis.learning.refiner import simulate
from stlguide.synthesis.learning.settings import settings_called

ROLLOUTS = 1250
SCENARIOS = {"paper-a": "paper-a", "paper-b": "paper-a", "paper-c": "paper-c"}  # and their guides
COLOURS = {"no guide": "#8a8a8a", "PPC": "#d55e00", "network": "#0072b2"}


class Record:
    """One run of PI2, following the current policy as the paper does."""

    def __init__(self, problem, guide, seed):
        learner = Learner(
            problem, guide=guide, rollouts=ROLLOUTS, seed=seed, settings=settings_called("paper")
        )
        self.rollouts, self.cost, self.robustness, self.first = [], [], [], None
        for batch in learner:
            states, inputs = simulate(batch)
            shown = learner.tell(states, inputs)[0]
            self.last = shown.states, shown.margins
            self.first = self.first or (*self.last, batch.funnels.lower[:, 0])
            self.rollouts.append(learner.spent)
            self.cost.append(shown.cost)
            self.robustness.append(shown.robustness)
        self.labels = learner.table.labels


def draw_scene(axes):
    discs = [(PAPER.goal, PAPER.goal_radius, "#009e73")]
    for centre, radius, colour in discs + [
        (*d, "k") for d in zip(PAPER.centres, PAPER.radii, strict=True)
    ]:
        axes.add_patch(Circle((centre.real, centre.imag), radius, color=colour, alpha=0.2, lw=0))
    axes.set(aspect="equal", xlim=(0, 5), ylim=(0, 4.2), xlabel="x", ylabel="y")


def draw(axes, times, records, label, optimum):
    """Funnels and paths of the median seed, and convergence over all seeds."""
    goal, rock, paths, cost, robustness = axes
    colour = COLOURS[label]
    middle = sorted(records, key=lambda record: record.cost[-1])[len(records) // 2]
    for (states, margins, *_), style in ((middle.first, ":"), (middle.last, "-")):
        if label != "no guide" or style == "-":
            paths.plot(*states.T, style, color=colour, label=label if style == "-" else None)
            for panel, name in ((goal, "goal"), (rock, "!rock")):
                panel.plot(times, margins[middle.labels.index(name)], style, color=colour)
    if label == "PPC":
        for panel, name in ((goal, "goal"), (rock, "!rock")):
            funnel = middle.first[2][middle.labels.index(name)]
            panel.fill_between(times, funnel, funnel.min() - 0.3, color="k", alpha=0.12, lw=0)
            top = middle.last[1][middle.labels.index(name)].max()
            panel.set(xlabel="t", ylabel=f"margin of {name}", ylim=(funnel.min() - 0.3, top + 0.5))
    length = min(len(record.cost) for record in records)
    for panel, name, unit in ((cost, "cost", optimum), (robustness, "robustness", 1)):
        curves = [np.divide(getattr(record, name)[:length], unit) for record in records]
        low, median, high = np.percentile(curves, [10, 50, 90], axis=0)
        panel.plot(middle.rollouts[:length], median, color=colour)
        panel.fill_between(middle.rollouts[:length], low, high, color=colour, alpha=0.2, lw=0)


def study(seeds, guides, out):
    heads = "first cost", "first robustness", "cost at 250", "last cost", "last robustness"
    table(
        "Medians; costs over the optimum",
        "scenario",
        "guide",
        *heads,
        "reach the margin",
    )
    figure = Figure(figsize=(15, 8.4), layout="constrained")
    for axes, name in zip(figure.subplots(3, 5), SCENARIOS, strict=True):
        problem, optimum = example(name), BEST[name]["cost"]
        network = trained(guides, SCENARIOS[name], example(SCENARIOS[name]), recipe="paper")
        for label, guide in zip(COLOURS, ("none", "ppc", network), strict=True):
            records = [Record(problem, guide, seed) for seed in range(seeds)]
            draw(axes, problem.times, records, label, optimum)
            early = [np.interp(250, record.rollouts, record.cost) for record in records]
            costs, margins = (
                np.array([(v[0], v[-1]) for v in (getattr(r, key) for r in records)])
                for key in ("cost", "robustness")
            )
            cost, margin = np.median(costs, 0) / optimum, np.median(margins, 0)
            figures = cost[0], margin[0], np.median(early) / optimum, cost[1], margin[1]
            reached = f"{(margins[:, 1] >= MARGIN).sum()}/{seeds}"
            row(f"({name[-1]})", label, *(f"{value:.3f}" for value in figures), reached)
        draw_scene(axes[2])
        axes[2].set_title(f"({name[-1]})  {problem.task}", fontsize=10)
        axes[3].set(xlabel="rollouts", ylabel="cost / optimum", ylim=(0.9, 2))
        axes[4].set(xlabel="rollouts", ylabel="robustness", ylim=(-0.1, 0.2))
        for panel, level in ((axes[3], 1), (axes[4], MARGIN)):
            panel.axhline(level, color="k", lw=0.6, zorder=0)
    figure.legend(*axes[2].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(out / "study-paper.png", dpi=85)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "pictures")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--guides", metavar="FOLDER", help="keep trained guides here")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        study(arguments.seeds, arguments.guides or scratch, arguments.out)
