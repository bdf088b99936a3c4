"""Costs as text."""

from tunery.replies import StudyStatus
from tunery.v1.spec_pb2 import Budget
from tunery.values import brief


def counts_cost(budget: Budget) -> bool:
    return budget.HasField("max_cost") or bool(budget.cost_metric)


def cost_text(cost: float, budget: Budget) -> str:
    """Time goes no higher than hours, which is what GPUs are counted in."""
    if budget.cost_metric:
        return brief(cost)
    unit, seconds = ("h", 3600) if cost >= 3600 else ("m", 60) if cost >= 60 else ("s", 1)
    return f"{brief(round(cost / seconds, 2))}{unit}"


def spent_text(status: StudyStatus) -> str:
    """`1.5h of 200h`, or `12 of 500 dollars`. Empty for a study that has no cost budget."""
    budget = status.spec.budget
    if not counts_cost(budget):
        return ""
    limit = f"of {cost_text(budget.max_cost, budget)}" if budget.HasField("max_cost") else ""
    return " ".join(filter(None, (cost_text(status.cost, budget), limit, budget.cost_metric)))
