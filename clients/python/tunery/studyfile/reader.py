"""Plain values into the spec's messages, led by their descriptors. Checks shape; the manager checks meaning."""

import numbers
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.duration_pb2 import Duration

from tunery import values
from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.studyfile import spellings, units
from tunery.studyfile.costs import check_cost_unit, parse_cost
from tunery.studyfile.descriptors import GivenField, MessageReader, enum_number, error_at, unexpected
from tunery.studyfile.durations import parse_duration
from tunery.studyfile.units import describe
from tunery.studyfile.yaml import MAX_VALUES, Document, Keys, is_within
from tunery.v1.spec_pb2 import PARAMETER_TYPE_DISCRETE, PARAMETER_TYPE_FLOAT, PARAMETER_TYPE_INT, Condition
from tunery.v1.value_pb2 import Value, ValueList

# Without quotes, each of these is as likely meant to be text as a number: 007, 0x10, 3.10, 1_000, 0,5.
_TEXT_OR_NUMBER = re.compile(r"[-+]?(0\d+|0[xo][\da-fA-F]+|\d+([_,]\d+)+(\.\d+)?)|[1-9]\d*\.[1-9]\d*0|\u2212[\d.]+")


class SpecReader(MessageReader):
    """Reads one study. `document`, where there is one, knows how each value was typed."""

    def __init__(self, document: Document | None = None) -> None:
        self._document = document
        self._shortened: set[Keys] = set()
        """The sections that the file gives as their one field's value."""
        self.renames: list[tuple[str, str]] = []
        """Each field that was spelled in another way than the proto's, and that way; outer ones first."""

    def _given_fields(self, descriptor: Descriptor, data: object, keys: Keys) -> Iterator[GivenField]:
        data = self._mapping(descriptor, _native(data, keys), keys)
        known = spellings.keys_of(descriptor)
        given: dict[str, str] = {}
        for key, value in data.items():
            if key not in known:
                raise error_at(_unknown_key(str(key), descriptor), (*keys, str(key)))
            if value is not None and (other := given.setdefault(known[key].name, key)) != key:
                raise error_at(f"give `{other}` or `{key}`, not both", (*keys, key))
        if descriptor.name == "Parameter" and "default" in data and _lists_null(data.get("values")):
            given["default"] = "default"  # Elsewhere, null is the same as leaving a key out.
        # In the proto's order, so that a parameter's type is known before its values are read.
        for field in descriptor.fields:
            if key := given.get(field.name):
                at = keys if keys in self._shortened else (*keys, key)
                value, name = _native(data[key], at), field.name
                if (other_form := spellings.TEXT_FORMS.get(spellings.name_of(field))) and not _is_list(value):
                    name = other_form
                elif _is_list(value):
                    name = spellings.LIST_FORMS.get(spellings.name_of(field), name)
                self._rename((*keys, name), at)
                yield descriptor.fields_by_name[name], value, at

    def message(self, descriptor: Descriptor, data: object, keys: Keys = ()) -> Any:
        message = super().message(descriptor, data, keys)
        if descriptor.name == "Budget" and isinstance(data, Mapping) and message.HasField("max_cost"):
            check_cost_unit(data["max_cost"], message.cost_metric, field_path(*keys, "max_cost"))
        return message

    def _mapping(self, descriptor: Descriptor, data: object, keys: Keys) -> Mapping[Any, object]:
        if short_for := _long_form(descriptor, data):
            self._shortened.add(keys)
            return {short_for: data}
        if isinstance(data, Mapping):
            return data
        short = spellings.SHORTHANDS.get(descriptor.name)
        if short and (isinstance(data, str) or (data is False and descriptor.name == "EarlyStopping")):
            # The word is read here so that an error in it names the key that the file has.
            self._single(descriptor.fields_by_name[short], data, keys)
            self._rename((*keys, short), keys)
            return {short: data}
        example = spellings.EXAMPLES.get(descriptor.name)
        wanted = f"such as {example}" if example else f"with keys from {', '.join(spellings.keys_of(descriptor))}"
        or_word = f"a {short}, or " if short else ""
        raise unexpected(f"{or_word}a mapping {wanted}", data, keys, _layout_advice(data))

    def _field(self, field: FieldDescriptor, data: object, keys: Keys, earlier: Mapping[str, Any]) -> object:
        name, parameter_type = spellings.name_of(field), earlier.get("type")
        if name == "RunSpec.replicas" and isinstance(data, numbers.Real | str):
            self._rename((*keys, "worker"), keys)
            return {"worker": self._single(field.message_type.fields_by_name["value"], data, keys)}  # type: ignore[union-attr]
        if name == "StudySpec.repeats":
            return _repeats(data, keys)
        if name == "Parameter.when_any" and not data:
            raise error_at("this list is empty; give a condition such as {optimizer: [sgd]}, or no `when`", keys)
        if name == "Parameter.default" and parameter_type == PARAMETER_TYPE_DISCRETE:
            return self._discrete(data, keys)
        is_range = parameter_type in (PARAMETER_TYPE_FLOAT, PARAMETER_TYPE_INT)
        if name in spellings.NUMBERS or (name == "Parameter.default" and is_range):
            if parameter_type == PARAMETER_TYPE_INT:
                self._check_thousands(data, keys)
            return _number_value(data, keys)
        if name == "Parameter.values" and parameter_type == PARAMETER_TYPE_DISCRETE:
            return [self._discrete(item, at) for item, at in self._items(field, data, keys)]
        return super()._field(field, data, keys, earlier)

    def _entries(self, data: object, keys: Keys) -> Mapping[Any, object]:
        if not isinstance(data, Mapping):
            found = "text" if isinstance(data, str) else describe(data)  # `env: TOKEN=...` is not shown.
            raise error_at(f"expected `name: value` entries, but found {found}{_layout_advice(data)}", keys)
        return data

    def _items(self, field: FieldDescriptor, data: object, keys: Keys) -> list[tuple[object, Keys]]:
        if not (_is_list(data) or spellings.name_of(field) in spellings.ONE_OR_MANY):
            raise unexpected("a list such as [a, b]", data, keys)
        return self._one_or_many(data, keys)

    def _one_or_many(self, data: Any, keys: Keys) -> list[tuple[object, Keys]]:
        if _is_list(data):
            return [(item, (*keys, index)) for index, item in enumerate(data)]
        self._rename((*keys, 0), keys)
        return [(data, keys)]

    def _single(self, field: FieldDescriptor, data: object, keys: Keys) -> object:
        data = _native(data, keys)
        if not _holds_text(field):
            _refuse_template(data, keys)
        return super()._single(field, data, keys)

    def _enum(self, enum: EnumDescriptor, data: object, keys: Keys) -> int:
        if not isinstance(data, str):
            raise unexpected(f"one of {', '.join(spellings.words_of(enum))}", data, keys)
        word = data.strip().lower()
        return enum_number(enum, spellings.SYNONYMS.get(enum.name, {}).get(word, word), data, keys)

    def _scalar(self, field: FieldDescriptor, data: object, keys: Keys) -> object:
        name, path = spellings.name_of(field), field_path(*keys)
        if name in spellings.NAMES:
            word = self._text(data, keys).strip().lower()
            return spellings.NAMES[name].get(word, word)
        if name == "StudySpec.notify" and isinstance(data, Mapping):
            advice = "; its address and settings belong under `notifiers` in the manager's config file"
            raise unexpected("a notifier's name", data, keys, advice)
        if name == "Budget.max_cost":
            return parse_cost(data, path)
        if name in spellings.CORES:
            return units.cores(data, path)
        if name in spellings.BYTES:
            return units.size(data, path)
        if field.type in (field.TYPE_INT32, field.TYPE_INT64):
            self._check_thousands(data, keys)
        return units.gpus(data, path) if name in spellings.GPUS else super()._scalar(field, data, keys)

    def _nested(self, descriptor: Descriptor, data: object, keys: Keys) -> object:
        match descriptor.name:
            case "Value":
                return self._value(data, keys)
            case "ValueList":
                self._rename((*keys, "values"), keys)
                return ValueList(values=[self._value(item, at) for item, at in self._one_or_many(data, keys)])
            case "ValueMap":
                if not isinstance(data, Mapping):
                    raise unexpected("a point such as {lr: 0.1, layers: 2}", data, keys)
                return self._value(data, keys).map_value
            case "Condition":
                self._rename((*keys, "when"), keys)
                when: Any = self._field(descriptor.fields_by_name["when"], data, keys, {})
                return Condition(when=when)
            case "Duration":
                nanoseconds = round(Decimal(str(parse_duration(data, field_path(*keys)))) * 10**9)
                return Duration(seconds=nanoseconds // 10**9, nanos=nanoseconds % 10**9)
        return self.message(descriptor, data, keys)

    def _text(self, data: object, keys: Keys) -> str:
        if isinstance(data, str):
            return values.encode(data, field_path(*keys)).string_value
        if typed := self._typed(keys):
            return typed
        if isinstance(data, numbers.Real):
            return values.as_text(data if isinstance(data, int | float) else float(data))
        advice = 'write "" for empty text' if data is None else "if it is meant as text, put it in quotes"
        raise unexpected("text", data, keys, f"; {advice}")

    def _value(self, data: object, keys: Keys) -> Value:
        return values.encode(self._json(data, keys, 0), field_path(*keys))

    def _json(self, data: Any, keys: Keys, depth: int) -> object:
        data = _native(data, keys)
        if depth > values.MAX_DEPTH:
            raise error_at(f"a value may be nested {values.MAX_DEPTH} levels deep at most", keys)
        if _is_list(data):
            return [self._json(item, (*keys, index), depth + 1) for index, item in enumerate(data)]
        if isinstance(data, Mapping):
            return {self._key(key, keys): self._json(item, (*keys, key), depth + 1) for key, item in data.items()}
        typed = self._typed_in_yaml(keys)
        if typed == "":
            raise error_at('there is no value here; write null for none, or "" for empty text', keys)
        if typed and _TEXT_OR_NUMBER.fullmatch(typed):
            plain = "with digits, a decimal point and no comma" if isinstance(data, str) else f"as {data}"
            raise error_at(
                f'{typed} could be text or a number; write the text as "{typed}", or the number {plain}', keys
            )
        return data

    def _discrete(self, data: object, keys: Keys) -> Value:
        if re.fullmatch(r"0\d+", typed := self._typed(keys) or ""):
            raise error_at(f"{typed} has a leading zero; write numbers with none, and with no comma inside", keys)
        try:
            return _number_value(_native(data, keys), keys)
        except InvalidArgumentError as error:
            raise error_at(f"{error.problem}; for values that are not numbers, use `type: categorical`", keys) from None

    def _check_thousands(self, data: object, keys: Keys) -> None:
        typed = data if isinstance(data, str) else self._typed_in_yaml(keys) or ""
        if match := re.fullmatch(r"([1-9]\d{0,2})\.000", typed):
            raise error_at(f"{typed} could be {match[1]} or {match[1]}000; write it with no point", keys)

    def _typed(self, keys: Keys) -> str | None:
        return self._document.typed(keys) if self._document else None

    def _typed_in_yaml(self, keys: Keys) -> str | None:
        """JSON has quotes around all its text, so there is never a doubt about what is a number."""
        return None if self._document and self._document.is_json else self._typed(keys)

    def _rename(self, in_proto: Keys, in_file: Keys) -> None:
        if in_proto != in_file:
            self.renames.append((field_path(*in_proto), field_path(*in_file)))


def _holds_text(field: FieldDescriptor) -> bool:
    return field.type == field.TYPE_STRING or getattr(field.message_type, "name", "") in spellings.HOLD_TEXT


def _refuse_template(data: object, keys: Keys) -> None:
    if not (keys[:1] in (("run",), ("metrics",)) and isinstance(data, str) and re.search(r"\{[{%]", data)):
        return
    path = keys[3:] if keys[1:2] == ("overrides",) else keys[1:]
    name = "resources" if "resources" in path else next(iter(path), keys[0])
    advice = "write one value for all trials"
    if name in ("resources", "replicas", "timeout"):
        advice = "write the most that any trial needs, and pass the parameter in `command`"
        if keys[0] == "run":
            advice += f". To vary it, start each trial from Python with `trial.run({name}=...)`"
        if keys[0] == "run" and name != "timeout":
            advice += ", or on Kubernetes put it in `run.template`"
    raise error_at(f"`{name}` takes no template; {advice}", keys)


def _long_form(descriptor: Descriptor, data: object) -> str | None:
    """The field that a section's bare value stands for."""
    match descriptor.name, data:
        case "Replicas", numbers.Real() | str():
            return "count"
        case "Template", str(text):
            return "inline" if "\n" in text or text.startswith("{") else "file"
        case "Template", Mapping() if "apiVersion" in data or "kind" in data:
            return "inline"
    return None


def respell(field: str, renames: Sequence[tuple[str, str]]) -> str:
    """A path in the proto's names, as the file that gave `renames` spells it."""
    for in_proto, in_file in renames:
        if is_within(field, in_proto):
            field = in_file + field.removeprefix(in_proto)
    return field


def _is_list(data: object) -> bool:
    return isinstance(data, list | tuple)


def _native(data: Any, keys: Keys) -> object:
    """What a dict may hold, as what a file would."""
    if isinstance(data, os.PathLike):
        return os.fspath(data)
    if isinstance(data, range):
        if data[MAX_VALUES:]:
            raise error_at(f"a list may have {MAX_VALUES:,} values at most; use `min`, `max` and `step`", keys)
        return list(data)
    if isinstance(data, set | frozenset):
        raise error_at("a set has no order; use a list", keys)
    # A timedelta64 of nanoseconds would turn into a bare number.
    if hasattr(data, "tolist") and getattr(getattr(data, "dtype", None), "kind", "") != "m":
        return data.tolist()
    return data


def _number_value(data: object, keys: Keys) -> Value:
    path = field_path(*keys)
    number = units.number(data, path)
    return values.encode(units.whole(number, path, 64) if isinstance(number, int) else number, path)


def _repeats(data: object, keys: Keys) -> Value:
    if isinstance(data, str) and data.strip().lower() == "auto":
        return Value(string_value="auto")
    try:
        return Value(int_value=units.whole(data, field_path(*keys), 32))
    except InvalidArgumentError:
        raise unexpected("`auto` or a whole number of seeds", data, keys, "; for no repeats, write 1") from None


def _lists_null(listed: Any) -> bool:
    return _is_list(listed) and any(value is None for value in listed)


def _layout_advice(data: object) -> str:
    if data is None:
        return "; check that the lines below it are indented further"
    if isinstance(data, str) and re.match(r"[\w-]+:\S", data):
        return "; put a space after each colon"
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return "; write the entries with no `-` before them, each under its name"
    return ""


def _unknown_key(key: str, descriptor: Descriptor) -> str:
    homes = [
        f"under `{path}`" if path else "at the top level"
        for path, section in spellings.sections()
        if key in spellings.keys_of(section)
    ]
    nearest = hint(key, spellings.keys_of(descriptor))
    if homes:
        return f"unknown key here, but valid {' or '.join(homes)}, so check its indentation; otherwise, {nearest}"
    return f"unknown key; {nearest}"
