"""One parameter of a sweep, as a study's. What each distribution means is as in W&B's package `sweeps`."""

import itertools
import math
from decimal import ROUND_HALF_DOWN, ROUND_HALF_UP, Decimal
from typing import Any

from tunery.errors import hint
from tunery.integrations.wandb.fields import SweepField
from tunery.values import canonical

Parameter = dict[str, Any]

_KEYS = {
    "constant": "value",
    "categorical": "values probabilities",
    "categorical_w_probabilities": "values probabilities",
    **dict.fromkeys(("int_uniform", "uniform", "log_uniform", "log_uniform_values"), "min max"),
    **dict.fromkeys(("inv_log_uniform", "inv_log_uniform_values"), "min max"),
    **dict.fromkeys(("q_uniform", "q_log_uniform", "q_log_uniform_values"), "min max q"),
    **dict.fromkeys(("normal", "log_normal"), "mu sigma"),
    **dict.fromkeys(("q_normal", "q_log_normal"), "mu sigma q"),
    "beta": "a b",
    "q_beta": "a b q",
}
_EVERY_KEY = " ".join(["distribution", "parameters", *dict.fromkeys(" ".join(_KEYS.values()).split())])
_IN_A_GRID = ("constant", "categorical", "categorical_w_probabilities", "int_uniform", "q_uniform")
_LARGEST_EXPONENT = 700


def read_parameter(field: SweepField, method: str) -> Parameter:
    if not (field.value and isinstance(field.value, dict)):
        raise field.error("a parameter needs `value`, `values`, or `min` and `max`, as in `values: [16, 32]`")
    for key in field.unknown_keys(_EVERY_KEY):
        raise field[key].error(f"W&B has no such key in a parameter; {hint(key, _EVERY_KEY.split())}")
    name = field["distribution"].word(_KEYS) if field["distribution"].given else _inferred(field)
    for key in field.unknown_keys(f"distribution {_KEYS[name]}"):
        takes = ", ".join(f"`{each}`" for each in _KEYS[name].split())
        raise field[key].error(f"the distribution `{name}` takes only {takes}; remove this, or name another")
    if method == "grid" and name not in _IN_A_GRID:
        raise field.error(f"a grid cannot list the values of `{name}`; give `values`, or use the method `random`")
    if name == "constant":
        if not field.has("value"):
            raise field["value"].error("this is missing, and a constant needs it")
        return {"type": "categorical", "values": [field["value"].for_program()]}
    if name.startswith("categorical"):
        return _listed(field, method)
    if name.endswith("normal"):
        return _normal(field, name)
    if name == "int_uniform":
        return {"type": "int", "min": field["min"].whole(), "max": field["max"].whole()}
    low, high = _beta_bounds(field) if name.endswith("beta") else _bounds(field, name)
    scale = {"scale": "log"} if "log" in name else {}
    if not name.startswith("q_"):
        return {"type": "float", "min": low, "max": high} | scale
    if method == "grid":
        return _grid_steps(field, low, high)
    return _multiples(field, low, high, is_log=bool(scale)) | scale


def _inferred(field: SweepField) -> str:
    if field.has("values"):
        return "categorical"
    if field.has("value"):
        return "constant"
    if not (field.has("min") or field.has("max")):
        raise field.error("name this parameter's `distribution`")
    bounds = field["min"], field["max"]
    if any(each.number() % 1 for each in bounds):
        return "uniform"
    # `1e3` looks whole to a person, and like text to W&B's client.
    kinds = {None if each.has_exponent else type(each.number()) for each in bounds}
    if kinds not in ({int}, {float}):
        raise field.error(
            "these bounds do not say whether the values are whole; add `distribution: int_uniform` or `uniform`"
        )
    return "int_uniform" if kinds == {int} else "uniform"


def _listed(field: SweepField, method: str) -> Parameter:
    if not (given := [item.for_program() for item in field["values"].items()]):
        raise field["values"].error("list at least one value")
    chances = [item.number() for item in field["probabilities"].items()]
    if chances and (len(chances) != len(given) or min(chances) < 0 or not math.isclose(sum(chances), 1, abs_tol=1e-4)):
        raise field["probabilities"].error(f"give one for each of the {len(given)} values, and let them add up to 1")
    possible = list(itertools.compress(given, chances)) if chances else given
    values = list({canonical(value): value for value in possible}.values())
    if len(values) < len(possible):
        field["values"].warn("a value is listed twice; it is tried no more often than any other")
    if chances and not math.isclose(min(filter(None, chances)), max(chances), rel_tol=0.05):
        if method == "random":
            raise field["probabilities"].error(
                "tunery's random search draws each value equally often; remove this, or use the method `bayes`"
            )
        field["probabilities"].warn("dropped; the search begins with every value equally likely")
    is_ordered = len(values) > 1 and all(type(each) in (int, float) for each in values)
    is_ordered = is_ordered and len(set(values)) == len(values)
    # A grid tries categories in the order of their list, as W&B does, but numbers in rising order.
    if is_ordered and (method != "grid" or values == sorted(values)):
        return {"type": "discrete", "values": sorted(values)}
    return {"type": "categorical", "values": values}


def _normal(field: SweepField, name: str) -> Parameter:
    parameter = {"type": "float", "mean": _number_or(field["mu"], 0), "std": _number_or(field["sigma"], 1)}
    if name.startswith("q_"):
        quantum = _quantum(field)
        parameter |= {"type": _type_of(quantum), "quantum": _plain(quantum)}
    return parameter | ({"scale": "log"} if "log" in name else {})


def _bounds(field: SweepField, name: str) -> tuple[float, float]:
    """Of the values themselves."""
    low, high = field["min"].number(), field["max"].number()
    if low > high:
        raise field["min"].error(f"{low} is above `max`, {high}; swap them")
    if name.endswith("_values") and low <= 0:
        raise field["min"].error(f"`{name}` needs a `min` above 0")
    if "log" not in name or name.endswith("_values"):
        return low, high
    advice = f"if {low} and {high} are the values themselves, write `{name}_values`"
    if max(-low, high) > _LARGEST_EXPONENT:
        raise field["distribution"].error(f"`{name}` takes logarithms as its bounds, and these overflow; {advice}")
    exponents = (-high, -low) if name.startswith("inv_") else (low, high)
    least, most = (float(f"{math.exp(each):.12g}") for each in exponents)
    if low > 0 and (high <= 1 or high >= 10 * low or high > math.log(2**31)):
        field.warn(f"`{name}` takes logarithms, so as in W&B the values run from {least:.6g} to {most:.6g}; {advice}")
    return least, most


def _beta_bounds(field: SweepField) -> tuple[float, float]:
    if (_number_or(field["a"], 1), _number_or(field["b"], 1)) != (1, 1):
        raise field["distribution"].error("tunery has no `beta` distribution; use `uniform` or `normal`")
    return 0, 1


def _multiples(field: SweepField, low: float, high: float, *, is_log: bool) -> Parameter:
    """W&B rounds a draw to the nearest multiple of `q`, also where that lies outside the bounds."""
    quantum = _quantum(field)
    first = (Decimal(str(low)) / quantum).to_integral_value(ROUND_HALF_UP if low >= 0 else ROUND_HALF_DOWN)
    last = (Decimal(str(high)) / quantum).to_integral_value(ROUND_HALF_DOWN if high > 0 else ROUND_HALF_UP)
    if first == last == 0:
        raise field["q"].error(f"rounded to a multiple of {quantum}, every value is 0; give a smaller `q`")
    if is_log and first == 0:
        first = Decimal(1)
        field.warn(f"W&B rounds the smallest values to 0, which a log scale lacks; they begin at {quantum}")
    bounds = {"min": _plain(first * quantum), "max": _plain(max(first, last) * quantum)}
    return {"type": _type_of(quantum), **bounds, "quantum": _plain(quantum)}


def _grid_steps(field: SweepField, low: float, high: float) -> Parameter:
    """In a grid, W&B steps up from `min`, and stops before `max`."""
    step, start = _quantum(field), Decimal(str(low))
    count = max(math.ceil((Decimal(str(high)) - start) / step), 1)
    bounds = {"min": _plain(start), "max": _plain(start + (count - 1) * step)}
    if start + count * step == Decimal(str(high)):
        field.warn(f"as in W&B, a grid leaves out `max`, so the last value is {bounds['max']}")
    return {"type": _type_of(start, step), **bounds, "step": _plain(step)}


def _quantum(field: SweepField) -> Decimal:
    if (quantum := _number_or(field["q"], 1)) <= 0:
        raise field["q"].error("must be above 0")
    return Decimal(str(quantum))


def _number_or(field: SweepField, default: float) -> float:
    return field.number() if field.given else default


def _type_of(*numbers: Decimal) -> str:
    return "int" if all(isinstance(_plain(each), int) for each in numbers) else "float"


def _plain(number: Decimal) -> int | float:
    return int(number) if number == number.to_integral_value() else float(number)
