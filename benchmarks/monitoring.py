"""Time `stlguide.check` against sentil, and smooth robustness against stljax, in one run.

Needs sentil and stljax. Both sides start from NumPy arrays and a parsed formula.
"""

import time
from functools import partial

import jax
import numpy as np
import sentil
import stljax.formula as stljax

import stlguide

FORMULAS = {
    "reach, stay, avoid": "eventually[0,300](always(x*x + y*y < 4)) and always(x*x + y*y > 0.1)",
    "response": "always(x > 0 implies eventually[0,50](always[0,20](y > 0)))",
    "until": "always(x > -3 until[0,50] y > 1)",
    "past": "always(x > 0 implies once[0,50](historically[0,20](y > 0)))",
}
SHAPES = {
    "1 x 100,000": (100_000,),
    "1024 x 501": (1024, 501),
    "1 x 501": (501,),
    "1 x 50": (50,),
    "1 x 100,000, jittered": (100_000,),
    "1 x 100,000, Poisson": (100_000,),
}


def fastest(*functions, seconds=1.0):
    """The least CPU time of each in ms. They take turns, to meet the same disturbances."""
    best, end, rounds = [np.inf] * len(functions), time.perf_counter() + seconds, 0
    while (rounds := rounds + 1) <= 3 or time.perf_counter() < end:
        for place, function in enumerate(functions):
            for _ in range(2):
                start = time.process_time()
                function()
                best[place] = min(best[place], 1e3 * (time.process_time() - start))
    return best


def by_sentil(formula, times, x, y):
    if x.ndim > 1:
        return [by_sentil(formula, times, *pair) for pair in zip(x, y, strict=True)]
    return formula.robustness(sentil.Trace(times, {"x": x, "y": y}))


def by_stlguide(formula, times, x, y):
    found = stlguide.check(formula, {"t": times, "x": x, "y": y})
    return found.robustness, found.robustness_upper


def against_sentil(rng):
    print("| formula | traces x samples | sentil, ms | stlguide, ms | ratio |\n" + "|---" * 5 + "|")
    for name, text in FORMULAS.items():
        for label, shape in SHAPES.items():
            times = np.arange(shape[-1]) + ("jittered" in label) * rng.uniform(0, 0.5, shape[-1])
            times = rng.exponential(size=shape).cumsum() if "Poisson" in label else times
            data = times, *rng.normal(size=(2, *shape))
            theirs = partial(by_sentil, sentil.parse(text), *data)
            ours = partial(by_stlguide, stlguide.parse(text), *data)
            if name != "until":  # sentil's leaves out the sample at which the right side holds
                lower, upper = ours()
                assert np.all((lower - 1e-9 <= theirs()) & (theirs() <= upper + 1e-9))
            peer, own = fastest(theirs, ours)
            print(f"| {name} | {label} | {peer:.3g} | {own:.3g} | {peer / own:.1f} |", flush=True)


def against_stljax(rng):
    print(
        "\n| samples | stljax, MB | stlguide, MB | stljax, ms | stlguide, ms |\n" + "|---" * 5 + "|"
    )
    for size in (200, 2_000, 100_000):
        x, window = jax.numpy.asarray(rng.normal(size=size)), size // 4
        task = f"F[0,{window}] G[0,{window}] x > 0"
        positive = stljax.Predicate("x", lambda x: x) > 0
        formula = stljax.Eventually(stljax.Always(positive, [0, window]), [0, window])
        losses = [
            partial(formula.robustness, approx_method="logsumexp", temperature=10),
            lambda x, task=task: stlguide.smooth_robustness(task, {"x": x}, dt=1, sharpness=10),
        ]
        fits = size <= 2_000  # stljax would need over 100 GB for the longest
        if fits:
            assert abs(losses[0](x) - losses[1](x)) < 1e-4
        compiled = [jax.jit(jax.grad(loss)).lower(x).compile() for loss in losses[not fits :]]
        memory = [f"{each.memory_analysis().temp_size_in_bytes / 1e6:.2g}" for each in compiled]
        runs = fastest(*(lambda each=each, x=x: each(x).block_until_ready() for each in compiled))
        gap = ["not run"] * (not fits)
        cells = [f"{size:,}", *gap, *memory, *gap, *(f"{ms:.3g}" for ms in runs)]
        print("|", " | ".join(cells), "|", flush=True)


def streaming(rng):
    print("\n| formula | microseconds a sample |\n|---|---|")
    for name, text in FORMULAS.items():
        monitor, samples = stlguide.Monitor(text, dt=1), rng.normal(size=(5000, 2)).tolist()
        start = time.process_time()
        for x, y in samples:
            monitor.update({"x": x, "y": y})
        print(f"| {name} | {1e6 * (time.process_time() - start) / len(samples):.0f} |")


if __name__ == "__main__":
    for table in (against_sentil, streaming, against_stljax):
        table(np.random.default_rng(0))
