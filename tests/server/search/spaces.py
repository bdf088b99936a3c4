"""Builds spaces from the mappings of a study file, and drives an algorithm as the manager does."""

from dataclasses import replace

from tunery.v1 import spec_pb2
from tunery.v1.value_pb2 import Value, ValueList
from tunery.values import encode
from tunery_server.search import Observation, Space, Suggester, Task, make_algorithm, point_key
from tunery_server.templates import read_rules


def raw(value):
    return value if isinstance(value, Value) else encode(value)


def _clauses(when):
    return {parent: ValueList(values=map(raw, listed)) for parent, listed in when.items()}


def parameter(type=None, scale=None, values=(), when=None, mean=None, std=None, **bounds):
    return spec_pb2.Parameter(
        type=f"PARAMETER_TYPE_{type.upper()}" if isinstance(type, str) else type,
        scale=f"SCALE_{scale.upper()}" if isinstance(scale, str) else scale,
        mean=mean,
        std=std,
        values=map(raw, values),
        when=None if isinstance(when, list) else _clauses(when or {}),
        when_any=[spec_pb2.Condition(when=_clauses(each)) for each in when] if isinstance(when, list) else None,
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


def ruled(*rules, **parameters):
    return Space(parameters).under(read_rules(rules, parameters))


def weights(count, rule="{} <= 1", each=None):
    """`w0`, `w1` and so on, under a rule on their sum."""
    parameters = {f"w{index}": each or floats(0, 1) for index in range(count)}
    return ruled(rule.format(" + ".join(parameters)), **parameters)


def algorithm_for(space, name, seed=1, objectives=1, **settings):
    spec = spec_pb2.Algorithm(name=name, settings={key: raw(value) for key, value in settings.items()})
    return make_algorithm(spec, Task(space, objectives, seed))


def pending(suggester, done, count=1):
    """The next trials after those that are `done`."""
    keys = {point_key(trial.point) for trial in done}
    chosen = suggester.suggest(len(done) + 1, count, keys.intersection)
    return [
        Observation(number, each.point, None, True, notes=each.notes)
        for number, each in enumerate(chosen, len(done) + 1)
    ]


def search(algorithm, losses_of, trials, batch=1, excesses_of=lambda _: ()):
    """Runs trials, and returns them. One whose losses are None has crashed."""
    suggester, done = Suggester(algorithm), []
    while len(done) < trials:
        for trial in pending(suggester, done, min(batch, trials - len(done))):
            losses = losses_of(trial.point)
            excesses = excesses_of(trial.point) if losses else ()
            done.append(replace(trial, losses=losses, pending=False, failed=not losses, excesses=excesses))
        suggester.observe(done[-batch:])
    return done


def least(trials):
    return min(trial.losses[0] for trial in trials if trial.feasible)
