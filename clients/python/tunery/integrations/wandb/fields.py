"""A value in a sweep file, read as W&B reads it."""

import difflib
import re
from typing import Any, Self

from tunery.integrations import yaml11
from tunery.integrations.converted import Origin
from tunery.integrations.fields import Field
from tunery.studyfile import units

_EXPONENT_FORM = re.compile(r"[-+]?\d{1,20}(\.\d*)?[eE][-+]?\d{1,2}")


class SweepField(Field):
    def required(self) -> Self:
        if not self.given:
            raise self.error("this is missing, and a sweep needs it")
        return self

    def only(self, known: str) -> Self:
        """A key that is nearly a known one is a slip. W&B ignores any other."""
        for key in self.unknown_keys(known):
            if near := difflib.get_close_matches(key[:200].lower(), known.split(), n=1, cutoff=0.7):
                raise self[key].error(f"W&B has no such key here; did you mean `{near[0]}`?")
            self[key].warn("ignored, as by W&B, which has no such key here; check its indentation")
        return self

    def unknown_keys(self, known: str) -> list[str]:
        """As for `self[key]`, another letter case will do, unless the key is there in both."""
        taken = {self[name].keys[-1] for name in known.split()}
        return [key for key in self.mapping() if key not in taken]

    def has(self, key: str) -> bool:
        return self[key].keys[-1] in self.mapping()

    @property
    def has_exponent(self) -> bool:
        """Whether it is written like `1e-4`. Quotes make no difference, since they are lost on the way to W&B."""
        text = self.value if isinstance(self.value, str) else self.document.typed(self.keys)
        return bool(text and not self.document.is_json and _EXPONENT_FORM.fullmatch(text))

    def for_program(self) -> Any:
        """W&B's server reads `1e-4` as a number, and hands `1e6` to the program as a whole one."""
        if isinstance(self.value, dict):
            return {key: self[key].for_program() for key in self.value}
        if isinstance(self.value, list):
            return [item.for_program() for item in self.items()]
        if self.has_exponent:
            number = float(self.value)
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
        return yaml11.reread(self.value, Origin(self.document, self.keys), "W&B")

    def number(self) -> int | float:
        value = self.for_program()
        return self._read(lambda _: units.number(value, ""))

    def whole(self) -> int:
        value = self.for_program()
        return self._read(lambda _: units.whole(value, "", 64))
