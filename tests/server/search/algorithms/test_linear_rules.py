import pytest

from tests.server.search.spaces import algorithm_for, least, search, weights

COUNT = 20


def loss(point):
    """The best point lies on the rule's boundary. A random one has about 0.45."""
    return (sum((point[f"w{index}"] - (0.3 if index < 4 else 0)) ** 2 for index in range(COUNT)),)


@pytest.mark.parametrize(("name", "trials", "bound"), [("auto", 20, 0.2), ("tpe", 50, 0.2), ("cmaes", 100, 0.22)])
def test_an_algorithm_makes_progress_on_weights_that_add_up_to_1_at_most(name, trials, bound):
    done = search(algorithm_for(weights(COUNT), name), loss, trials)
    assert least(done) < bound
    assert max(sum(trial.point.values()) for trial in done) <= 1


@pytest.mark.parametrize("name", ["random", "sobol", "nsga2"])
def test_an_algorithms_first_proposal_keeps_a_linear_rule(name):
    settings = {"population": 4} if name == "nsga2" else {}
    algorithm = algorithm_for(space := weights(COUNT), name, **settings)
    search(algorithm, loss, 5)
    assert all(space.allows(algorithm.propose(number, 0)) for number in range(6, 12))
