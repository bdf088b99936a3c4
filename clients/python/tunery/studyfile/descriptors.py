"""Walks over the proto's descriptors, for study files, the HTTP API's JSON and the schemas of both.

The classes here know the shapes that a field can have: a map, a list, a message, an enum or a scalar. A subclass says
how its format spells each.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.studyfile import spellings, units
from tunery.studyfile.units import describe
from tunery.studyfile.yaml import Keys

T = TypeVar("T")
Converter = Callable[[Any], Any]
GivenField = tuple[FieldDescriptor, object, Keys]
"""A field, the value that was given for it, and where."""


class FieldVisitor(ABC, Generic[T]):
    """Builds something from descriptors alone, such as a converter or a schema."""

    def field(self, field: FieldDescriptor) -> T:
        if entry := spellings.map_value(field):
            return self.map_of(self.single(entry))
        return self.list_of(self.single(field)) if spellings.is_repeated(field) else self.single(field)

    def single(self, field: FieldDescriptor) -> T:
        """For one value of the field, even if it is repeated."""
        if field.message_type:
            return self.message(field.message_type)
        return self.enum(field.enum_type) if field.enum_type else self.scalar(field)

    @abstractmethod
    def map_of(self, value: T) -> T: ...
    @abstractmethod
    def list_of(self, item: T) -> T: ...
    @abstractmethod
    def message(self, message: Descriptor) -> T: ...
    @abstractmethod
    def enum(self, enum: EnumDescriptor) -> T: ...
    @abstractmethod
    def scalar(self, field: FieldDescriptor) -> T: ...


class MessageWriter(FieldVisitor[Converter]):
    """Builds the function that turns a message into plain values, once for each type of message."""

    def __init__(self, own_forms: Mapping[str, Converter]) -> None:
        """`own_forms` has, by name, the messages that are not written as a mapping of their fields."""
        self._converters = dict(own_forms)

    def message(self, message: Descriptor) -> Converter:
        if message.name not in self._converters:
            self._converters[message.name] = self.mapping(message)
        return self._converters[message.name]

    def map_of(self, value: Converter) -> Converter:
        return lambda entries: {key: value(entries[key]) for key in sorted(entries)}

    def list_of(self, item: Converter) -> Converter:
        return list if item is unchanged else lambda items: list(map(item, items))

    def enum(self, enum: EnumDescriptor) -> Converter:
        """A number that has no word becomes None."""
        return {number: word for word, number in spellings.words_of(enum).items()}.get

    @abstractmethod
    def mapping(self, message: Descriptor) -> Converter:
        """Chooses the fields that are written, and their keys."""


class MessageReader(ABC):
    """Reads plain values into messages. `keys` lead to `data` from the top, and an error names them."""

    def message(self, descriptor: Descriptor, data: object, keys: Keys = ()) -> Any:
        fields: dict[str, Any] = {}
        for field, value, at in self._given_fields(descriptor, data, keys):
            fields[field.name] = self._field(field, value, at, fields)
        return GetMessageClass(descriptor)(**fields)

    def _field(self, field: FieldDescriptor, data: object, keys: Keys, earlier: Mapping[str, Any]) -> object:
        """`earlier` has the message's fields that have been read, for a subclass in which one bears on another."""
        if entry := spellings.map_value(field):
            entries = self._entries(data, keys).items()
            return {self._key(key, keys): self._single(entry, value, (*keys, key)) for key, value in entries}
        if spellings.is_repeated(field):
            return [self._single(field, item, at) for item, at in self._items(field, data, keys)]
        return self._single(field, data, keys)

    def _key(self, key: object, keys: Keys) -> str:
        if not isinstance(key, str):
            raise error_at(f"the key {key!r} must be text; put it in quotes", keys)
        return self._text(key, keys)

    def _single(self, field: FieldDescriptor, data: object, keys: Keys) -> object:
        if field.message_type:
            return self._nested(field.message_type, data, keys)
        return self._enum(field.enum_type, data, keys) if field.enum_type else self._scalar(field, data, keys)

    def _scalar(self, field: FieldDescriptor, data: object, keys: Keys) -> object:
        match field.type:
            case field.TYPE_STRING:
                return self._text(data, keys)
            case field.TYPE_DOUBLE:
                return float(units.number(data, field_path(*keys)))
            case field.TYPE_INT32 | field.TYPE_INT64:
                return units.whole(data, field_path(*keys), 32 if field.type == field.TYPE_INT32 else 64)
            case field.TYPE_BOOL:
                if not isinstance(data, bool):
                    raise unexpected("true or false", data, keys)
                return data
        raise TypeError(f"there is no spelling for the type of {field.full_name}")

    @abstractmethod
    def _given_fields(self, descriptor: Descriptor, data: object, keys: Keys) -> Iterable[GivenField]: ...
    @abstractmethod
    def _entries(self, data: object, keys: Keys) -> Mapping[Any, object]: ...
    @abstractmethod
    def _items(self, field: FieldDescriptor, data: object, keys: Keys) -> list[tuple[object, Keys]]: ...
    @abstractmethod
    def _nested(self, descriptor: Descriptor, data: object, keys: Keys) -> object: ...
    @abstractmethod
    def _enum(self, enum: EnumDescriptor, data: object, keys: Keys) -> int: ...
    @abstractmethod
    def _text(self, data: object, keys: Keys) -> str: ...


def unchanged(value: object) -> object:
    """The converter of a value that is plain already."""
    return value


def enum_number(enum: EnumDescriptor, word: str, typed: str, keys: Keys) -> int:
    """`word` is what was `typed`, in its normal form."""
    words = spellings.words_of(enum)
    if word not in words:
        raise error_at(f"{describe(typed)} is not known here; {hint(word, words)}", keys)
    return words[word]


def error_at(problem: str, keys: Keys) -> InvalidArgumentError:
    return InvalidArgumentError(problem, field_path(*keys))


def unexpected(wanted: str, data: object, keys: Keys, advice: str = "") -> InvalidArgumentError:
    return error_at(f"expected {wanted}, but found {describe(data)}{advice}", keys)
