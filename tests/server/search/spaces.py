"""Builds spaces from the mappings of a study file, and drives an algorithm as the manager does."""

from tunery.v1 import spec_pb2
from tunery.v1.value_pb2 import Value, ValueList
from tunery.values import encode
from tunery_server.search import Observation, Space, make_algorithm, point_key


def raw(value):
    return value if isinstance(value, Value) else encode(value)


def parameter(type=None, scale=None, values=(), when=None, **bounds):
    return spec_pb2.Parameter(
        type=f"PARAMETER_TYPE_{type.upper()}" if isinstance(type, str) else type,
        scale=f"SCALE_{scale.upper()}" if isinstance(scale, str) else scale,
        values=map(raw, values),
        when={parent: ValueList(values=map(raw, listed)) for parent, listed in (when or {}).items()},
        **{key: raw(value) for key, value in bounds.items()},
    )


def floats(low, high, **more):
    return parameter("float", min=low, max=high, **more)


def ints(low, high, **more):
    return parameter("int", min=low, max=high, **more)


def discrete(*values, **more):
    return parameter("discrete", values=values, **more)


def categorical(*values, **more):
    return parameter("categorical", values=values, **more)


def space_of(**parameters):
    return Space(parameters)


def algorithm_for(space, name, seed=1, objectives=1, **settings):
    spec = spec_pb2.Algorithm(name=name, settings={key: raw(value) for key, value in settings.items()})
    return make_algorithm(spec, space, objectives, seed)


def search(algorithm, losses_of, trials):
    """Runs trials one at a time with no point twice, and returns them."""
    done, keys = [], set()
    for number in range(1, trials + 1):
        proposals = (algorithm.propose(number, attempt) for attempt in range(30))
        point = next(point for point in proposals if point_key(point) not in keys)
        keys.add(point_key(point))
        done.append(Observation(number, point, losses_of(point), False))
        algorithm.observe(done[-1:])
    return done
