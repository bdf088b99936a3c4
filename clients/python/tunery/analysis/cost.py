"""Costs as text."""

from tunery.replies import StudyStatus
from tunery.studyfile.durations import format_duration
from tunery.v1.spec_pb2 import Budget
from tunery.values import brief


def counts_cost(budget: Budget) -> bool:
    return budget.HasField("max_cost") or bool(budget.cost_metric)


def cost_text(cost: float, budget: Budget) -> str:
    """Time goes no higher than hours, which is what GPUs are counted in."""
    if budget.cost_metric:
        return brief(cost)
    if cost >= 3600:
        return f"{brief(round(cost / 3600, 1))}h"
    return format_duration(round(cost, 2 if cost < 60 else 0))


def spent_text(status: StudyStatus) -> str:
    """`1.5h of 200h`, or `12 of 500 dollars`. Empty for a study that has no cost budget."""
    budget = status.spec.budget
    if not counts_cost(budget):
        return ""
    limit = f"of {cost_text(budget.max_cost, budget)}" if budget.HasField("max_cost") else ""
    return " ".join(filter(None, (cost_text(status.cost, budget), limit, budget.cost_metric)))
