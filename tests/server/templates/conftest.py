import pytest

from tunery.errors import InvalidArgumentError
from tunery.v1 import spec_pb2
from tunery.v1.value_pb2 import ValueList
from tunery.values import encode
from tunery_server.templates import CommandTemplate


def parameter(values, when=None):
    """A tuple is a range, and a list is categories."""
    when = {name: ValueList(values=map(encode, listed)) for name, listed in (when or {}).items()}
    if isinstance(values, list):
        return spec_pb2.Parameter(type=spec_pb2.PARAMETER_TYPE_CATEGORICAL, values=map(encode, values), when=when)
    kind = spec_pb2.PARAMETER_TYPE_INT if isinstance(values[0], int) else spec_pb2.PARAMETER_TYPE_FLOAT
    return spec_pb2.Parameter(type=kind, min=encode(values[0]), max=encode(values[1]), when=when)


class Study:
    """A search space, and a trial of it in which `momentum` and `nesterov` are inactive."""

    def __init__(self):
        self.space = {
            "lr": parameter((0.001, 1.0)),
            "n": parameter((-4, 4)),
            "x": parameter(["a b", "c"]),
            "amp": parameter([True, False]),
            "optimizer": parameter(["sgd", "adam"]),
            "momentum": parameter((0.0, 0.99), {"optimizer": ["sgd"]}),
            "nesterov": parameter([True, False], {"optimizer": ["sgd"]}),
        }
        self.point = {"lr": 0.25, "n": 3, "x": "a b", "amp": False, "optimizer": "adam"}
        self.sgd = {"optimizer": "sgd", "momentum": 0.9, "nesterov": True}

    def add(self, name, values, when=None):
        self.space[name] = parameter(values, when)
        if not when:
            self.point[name] = values[0]

    def compile(self, command, env=None):
        form = {"shell_command" if isinstance(command, str) else "command": command}
        return CommandTemplate(spec_pb2.RunSpec(env=env, **form), self.space)

    def render(self, command, env=None, **values):
        return self.compile(command, env).render(self.point | values, study="digits", number=7, output_dir="/out/a b")

    def arguments(self, *arguments, **values):
        return list(self.render(["train", *arguments], **values).argv[1:])

    def refusal(self, command, env=None):
        with pytest.raises(InvalidArgumentError) as caught:
            self.compile(command, env)
        return caught.value


@pytest.fixture
def study():
    return Study()


@pytest.fixture(scope="module")
def shared_study():
    """For property tests, whose examples share their fixtures."""
    return Study()
