import io
import random
from types import SimpleNamespace

import numpy as np
import pytest

from tunery.functions import pickling


def draws(function, *numbers):
    """Of trials that run one after another in a new copy of the function."""
    loaded = pickling.load(io.BytesIO(pickling.dump(function).data)).function
    return [loaded(SimpleNamespace(number=number)) for number in numbers]


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_a_captured_generator_gives_each_trial_its_own_numbers_wherever_it_runs(make):
    simulator, other = SimpleNamespace(generator=make(0)), make(1)

    def objective(trial):
        return simulator.generator.random(), other.random()

    first, second = draws(objective, 1, 2)
    assert len({*first, *second}) == 4
    assert draws(objective, 2) == [second]


@pytest.mark.parametrize("library", [random, np.random])
def test_a_function_imported_from_a_library_still_draws_from_that_librarys_generator(library):
    uniform = library.uniform

    def objective(trial):
        library.seed(7)
        return uniform(0, 1)

    assert draws(objective, 1) == [objective(None)]
