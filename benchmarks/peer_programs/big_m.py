"""stlguide's big-M program, with no plan to start from: on HiGHS, or with its squares on SCIP."""

import time

from exchange import PROBLEM, report


def build(column, add):
    """A function that gives the solver's expression for a sum of the program."""
    columns = [column(*each) for each in PROBLEM["columns"]]

    def spelt(terms, constant):
        return sum(factor * columns[j] for j, factor in terms) + constant

    for row, exactly in PROBLEM["rows"]:
        add(spelt(*row) == 0 if exactly else spelt(*row) >= 0)
    return columns, spelt


def inputs_at(values) -> list[list[float]]:
    return [
        [sum(factor * values[j] for j, factor in terms) + constant for terms, constant in sample]
        for sample in PROBLEM["inputs"]
    ]


def on_highs() -> None:
    import highspy

    model, plans = highspy.Highs(), []
    model.silent()
    model.setOptionValue("time_limit", float(PROBLEM["limit"]))
    _, spelt = build(
        lambda low, high, whole: (model.addIntegral if whole else model.addVariable)(low, high),
        model.addConstr,
    )

    def keep(event):
        plans.append((time.perf_counter() - started, inputs_at(event.data_out.mip_solution)))

    model.cbMipImprovingSolution.subscribe(keep)
    started = time.perf_counter()
    model.minimize(spelt(*PROBLEM["objective"]))
    finish(plans, time.perf_counter() - started, model.getModelStatus().name == "kOptimal")


def on_scip() -> None:
    import pyscipopt

    model, plans = pyscipopt.Model(), []
    model.hideOutput()
    # SCIP's wheel crashes unless its NLP solver is off.
    model.setParams({"nlp/disable": True, "limits/time": PROBLEM["limit"], "limits/gap": 1e-4})
    columns, spelt = build(
        lambda low, high, whole: model.addVar(lb=low, ub=high, vtype="CI"[whole]), model.addCons
    )
    for root, above in PROBLEM["squares"]:
        model.addCons(spelt(*root) ** 2 <= spelt(*above))
    model.setObjective(spelt(*PROBLEM["objective"]))

    def keep(model, _):
        best = model.getBestSol()
        values = [model.getSolVal(best, column) for column in columns]
        plans.append((time.perf_counter() - started, inputs_at(values)))

    model.attachEventHandlerCallback(keep, [pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND])
    started = time.perf_counter()
    model.optimize()
    finish(plans, time.perf_counter() - started, model.getStatus() in ("optimal", "gaplimit"))


def finish(plans, seconds: float, proven: bool) -> None:
    for found, inputs in plans:
        report(seconds=found, inputs=inputs)
    report(finished=seconds, proven=proven)


on_scip() if PROBLEM["squares"] and not PROBLEM.get("tangents") else on_highs()
