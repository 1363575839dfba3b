import math
import random

import naive
import pytest

from stlguide import InputError, check
from stlguide.stl import tree

PLACES = {"rock": "abs(x - 2) <= 0.5", "goal": "x >= 4", "safe": "G !rock"}


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ("F goal & G !rock", "rock: entered by 0.03 at t = 4.2 (sample 2, x = 1.53)"),
        ("F goal & safe", "rock: entered by 0.03 at t = 4.2 (sample 2, x = 1.53)"),
        ("F[0,5] goal", "goal: missed by 2.47 at t = 4.2"),
        ("F goal", "goal: met by 1 at t = 6"),
        ("!F[0,2] rock", "rock: avoided by 0.5 at t = 2"),
        ("G (x > 1.5 -> x > 2)", "x > 2: fails by 0.47 at t = 4.2, while x > 1.5 (sample 2"),
        ("G (x == 1 -> G[0,4] x < 2)", "x < 2: fails by 3 at t = 6, after x == 1 at t = 2"),
        ("G !(x > 4)", "x > 4: wrongly true by 1 at t = 6"),
        ("G !(x > 6)", "x > 6: avoided by 1 at t = 6"),
        ("x <= 1 U goal", "x <= 1: fails by 0.53 at t = 4.2|goal: missed by 2.47 at t = 4.2"),
        ("G (x >= 0) & G (x != 1)", "x != 1: fails by 0 at t = 2"),
        ("G (goal -> F[0,3] rock)", "the window from t = 6 runs to t = 9, but the trace ends at 6"),
        ("G[0,2] G[0,0.5] G[2,2] x > -1", "from t = 2 holds no sample (sample 1)"),
        ("G (goal -> historically[0,3] !rock)", "rock: entered by 0.03 at t = 4.2"),
        ("G once[1,9] x > -1", "the window from t = 0 lies before the first sample"),
        ("G next x > 0", "no sample follows t = 6"),
        ("G (sqrt(1 - x) > -1)", "has no value at t = 4.2"),
    ],
)
def test_reason(task, reason):
    found = check(task, {"t": [10, 12, 14.2, 16], "x": [0, 1, 1.53, 5]}, definitions=PLACES)
    assert any(option in found.reason for option in reason.split("|"))


@pytest.mark.parametrize("long_window", [1, 100])
@pytest.mark.parametrize("even", [True, False])
def test_the_deciding_predicate_has_the_tasks_robustness(even, long_window, monkeypatch):
    monkeypatch.setattr("stlguide.stl.explain._LONG", long_window)
    rng = random.Random(even)
    for _ in range(150):
        formula = naive.random_formula(rng, past=rng.random() < 0.6)
        signals, times = naive.random_trace(rng, rng.randint(1, 14), even)
        found = check(formula, signals, time=times)
        explanation, series = found.explanation, found.over_time()
        assert [part.formula for part in explanation.parts] == list(tree.subformulas(formula))
        for part, whole in zip(explanation.parts, series, strict=True):
            assert (part.lower, part.upper) == (whole.lower[part.sample], whole.upper[part.sample])
        if found.verdict == "inconclusive":
            assert explanation.predicate is None
            assert "window" in explanation.reason or "no sample follows" in explanation.reason
        elif explanation.predicate is None:
            assert "before" in explanation.reason
            assert abs(found.robustness if found.satisfied else found.robustness_upper) == math.inf
        else:
            ends = [p for p in explanation.parts if p.deciding and not p.formula.children]
            decided = found.robustness if found.satisfied else found.robustness_upper
            assert explanation.predicate is ends[-1].formula
            assert abs(ends[0].lower) == abs(decided), str(formula)
            assert found.satisfied or "holds" not in explanation.reason


def test_a_batch_is_explained_one_trace_at_a_time():
    found = check("G x > 0", {"x": [[1, 2], [1, -2]]}, dt=0.5)
    assert repr(found) == "1 satisfied, 1 violated"
    assert found[1].reason == "x > 0: fails by 2 at t = 0.5 (sample 1, x = -2)"
    with pytest.raises(InputError, match="pick one trace"):
        _ = found.reason
