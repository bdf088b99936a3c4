import pickle
import subprocess

import pytest

from tunery.functions.call import error_line
from tunery.functions.exceptions import class_names, pickled, rebuild


class Diverged(ArithmeticError):
    def __init__(self, epoch):
        super().__init__(f"in epoch {epoch}")
        self.epoch = epoch


@pytest.mark.parametrize("error", [Diverged(3), FileNotFoundError(2, "No such file", "data.csv")])
def test_an_exception_comes_back_from_a_process_as_it_was(error):
    copy = pickle.loads(pickled(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize("error", [KeyError("lr"), ArithmeticError(), FileNotFoundError(2, "No such file", "data.csv")])
def test_an_exception_is_rebuilt_from_a_jobs_words_with_its_class_and_message(error):
    copy = rebuild(class_names(error), error_line(error))
    assert (type(copy), str(copy)) == (type(error), str(error))


def test_a_class_that_needs_more_than_a_message_gives_way_to_its_base():
    error = subprocess.CalledProcessError(1, "train")
    copy = rebuild(class_names(error), error_line(error))
    assert (type(copy), str(copy)) == (subprocess.SubprocessError, error_line(error))


def test_a_job_can_name_nothing_but_an_exception():
    assert type(rebuild(["builtins:print", "builtins:SystemExit", "builtins:ValueError"], "X: y")) is ValueError
