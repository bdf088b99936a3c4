"""Runs a problem as a client-driven study."""

import tunery
from benchmarks.summary.problems import EPOCHS, Problem


def create(client: tunery.Client, problem: Problem, name: str) -> tunery.Study:
    return client.create_study(
        {
            "name": name,
            "objective": {"metric": "loss", "goal": "minimize"},
            "parameters": problem.parameters,
            "budget": {"max_trials": problem.trials, "cost_metric": "seconds"},
            **problem.sections,
        }
    )


def run(study: tunery.Study, problem: Problem) -> float:
    """Until its budget is spent. Returns what early stopping really saved."""
    saved = 0.0
    while trial := study.suggest(lease=None):
        point = trial.parameters
        if failure := problem.failure(point, trial.number):
            trial.fail(failure)
            continue
        final = problem.result(point, trial.seed)
        for epoch in range(1 if problem.has_curves else EPOCHS, EPOCHS + 1):
            metrics = {"loss": final + 0.5 * (1 / epoch - 1 / EPOCHS), "seconds": problem.seconds(point, epoch)}
            if problem.has_curves and trial.report(metrics, step=epoch):
                saved += problem.seconds(point, EPOCHS) - metrics["seconds"]
                break
        trial.complete(metrics)
    return saved


def run_as_many_again(study: tunery.Study, problem: Problem) -> None:
    study.update(budget={"max_trials": 2 * problem.trials})
    run(study, problem)
