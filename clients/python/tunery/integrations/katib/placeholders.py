"""A trial template with Katib's placeholders, as a mapping whose strings are tunery's templates."""

import json
import keyword
import re
from collections.abc import Callable, Sequence
from typing import Any

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.integrations.fields import Field
from tunery.integrations.katib import go_templates
from tunery.integrations.katib.go_templates import Unknown
from tunery.integrations.katib.space import own_name
from tunery.studyfile.yaml import Document, Keys

# A mark is a plain word to YAML, so that it can stand wherever its value could.
_MARK = re.compile(r"tuneryvalue(\d{1,9})x_")
_PLACEHOLDER = re.compile(r"\$\{trialParameters\.([^{}\n]+)\}")
_METADATA = re.compile(r"\$\{trialSpec\.(Name|Namespace|Kind|APIVersion|(?:Labels|Annotations)\[.+\])\}")
_NAME, _NAMESPACE = "${trialSpec.Name}", "${trialSpec.Namespace}"
_OLD_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}

Mutation = Callable[[dict[str, Any]], None]
"""Changes the object in place, while each value in its texts is still a mark."""


class _Finished(str):
    """A text that is a template already."""


def jinja_for(name: str, suffix: str = "") -> str:
    is_plain = re.fullmatch(r"[A-Za-z_]\w*(-\w+)*", name, re.ASCII) and not keyword.iskeyword(name.split("-")[0])
    if not is_plain or name in ("trial", "range", "true", "false", "none", "self", "loop"):
        name = f"trial.parameters[{json.dumps(name, ensure_ascii=False)}]"
    return f"{{{{ {name}{suffix} }}}}"


def as_literal(text: str) -> str:
    """Keeps braces, such as Argo's, from Jinja."""
    opening = r"\{(?=[{%]|\Z)"
    if "endraw" in text:
        return re.sub(opening, "{% raw %}{{% endraw %}", text)
    return f"{{% raw %}}{text}{{% endraw %}}" if re.search(opening, text) else text


class Placeholders:
    """Those of one experiment. `names` are its parameters', as Katib has them."""

    def __init__(self, names: Sequence[str], study: str, namespace: str) -> None:
        self.names, self.namespace = names, namespace
        self.checkpoints = ""
        """A folder that is to become the trial's output folder."""
        self.used: set[str] = set()
        self._prefix = re.sub("[^a-z0-9]+", "-", study.lower())[:40].strip("-") or "trial"
        self._references: list[str] = []
        self._declared: dict[str, str] = {}

    def declare(self, parameters: Field) -> None:
        for item in parameters.items():
            name = item.only("name description reference")["name"].required().text()
            reference = item["reference"].required().text()
            if name in self._declared:
                raise item["name"].error(f"`{name}` is given twice; keep one")
            if reference not in self.names and not _METADATA.fullmatch(reference):
                raise item["reference"].error(f"there is no such parameter; {hint(reference, self.names)}")
            self._declared[name] = self._mark(reference)

    def from_object(self, spec: Field, mutate: Mutation | None) -> dict[str, Any]:
        return self._finish(spec, spec, lambda field: self._marked(field.value, field), mutate, is_text=False)

    def from_literal(self, spec: Field) -> dict[str, Any]:
        """For an object that has no placeholders: all its texts reach the cluster as they are."""
        return self._finish(spec, spec, lambda field: field.value, None, is_text=False)

    def from_text(self, template: Field, mutate: Mutation | None) -> dict[str, Any]:
        return self._from_yaml(template, self._marked(template.text(), template), mutate)

    def from_go(self, template: Field, mutate: Mutation | None = None) -> dict[str, Any]:
        name = self._mark(_NAME)
        data = {
            **dict.fromkeys(("WorkerID", "TrialID", "Trial"), name),
            **dict.fromkeys(("StudyID", "Experiment"), self._prefix),
            **dict.fromkeys(("NameSpace", "Namespace"), self._mark(_NAMESPACE)),
            "HyperParameters": [{"Name": each, "Value": self._mark(each)} for each in self.names],
        }
        try:
            text = go_templates.run(template.text(), data)
        except InvalidArgumentError as error:
            raise template.error(error.problem) from None
        return self._from_yaml(template, text, mutate)

    def parameters_in(self, text: str) -> dict[str, str]:
        """Each mark in the text that stands for a parameter, with the parameter's name in the study."""
        references = {found[0]: self._reference(found[1]) for found in _MARK.finditer(text)}
        return {mark: own_name(name) for mark, name in references.items() if name in self.names}

    def trial_name(self) -> str:
        return f"{self._prefix}-{{{{ trial.number }}}}"

    def _mark(self, reference: str) -> Unknown:
        self._references.append(reference)
        return Unknown(f"tuneryvalue{len(self._references) - 1}x_")

    def _marked(self, text: str, field: Field) -> str:
        def mark(found: re.Match[str]) -> str:
            if found[1] not in self._declared:
                raise field.error(f"{found[0]} is not in `trialParameters`; {hint(found[1], self._declared)}")
            return self._declared[found[1]]

        return _PLACEHOLDER.sub(mark, text)

    def _from_yaml(self, template: Field, text: str, mutate: Mutation | None) -> dict[str, Any]:
        try:
            document = Document.parse("template", text)
        except InvalidArgumentError as error:
            line = error.place.rpartition(":")[2]
            raise template.error(f"line {line} of the template, once filled in: {error.problem}") from None
        top = Field.top(document, template.out)
        return self._finish(top, template, lambda field: field.value, mutate, is_text=True)

    def _finish(
        self, top: Field, source: Field, marked: Callable[[Field], str], mutate: Mutation | None, *, is_text: bool
    ) -> dict[str, Any]:
        match top.value:
            case {"apiVersion": str(), "kind": str()} if isinstance(top.value.get("metadata"), dict | None):
                pass
            case _:
                raise source.error("a trial's template must be one object, with an `apiVersion` and a `kind`")

        def convert(field: Field, keys: Keys) -> Any:
            typed = field.document.typed(field.keys) or ""
            if isinstance(field.value, list):
                return [convert(item, (*keys, index)) for index, item in enumerate(field.items())]
            if isinstance(field.value, dict):
                if any(_MARK.search(key) or _PLACEHOLDER.search(key) for key in field.value):
                    raise source.error(f"a key under `{field_path(*keys)}` holds a placeholder, and only a value can")
                is_variable = keys[-2:-1] == ("env",) and isinstance(field["value"].value, str)
                if is_variable and self._lone(marked(field["value"])) == _NAMESPACE:
                    return {
                        "name": field["name"].text(),
                        "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}},
                    }
                own = [key for key in field.value if keys != ("metadata",) or key not in ("name", "namespace")]
                return {key: convert(field[key], (*keys, key)) for key in own}
            if _takes_text(keys):
                if isinstance(field.value, int | float):
                    return field.text()
            elif typed.lower() in _OLD_BOOLEANS or re.fullmatch("0[0-7]+", typed):
                # kubectl reads YAML 1.1, as in `defaultMode: 0644`.
                return int(typed, 8) if typed.isdigit() else _OLD_BOOLEANS[typed.lower()]
            if not isinstance(field.value, str):
                return field.value
            text = marked(field)
            if keys[-3:-2] == ("containers",) and keys[-1] == "name" and self._lone(text) == _NAME:
                return self._prefix
            if (name := self._lone(text)) in self.names and not _takes_text(keys):
                self.used.add(name)
                return _Finished(self._alone(source, name, may_be_number=is_text and bool(typed)))
            return text

        def as_templates(tree: Any) -> Any:
            if isinstance(tree, list):
                return [as_templates(item) for item in tree]
            if isinstance(tree, dict):
                return {key: as_templates(value) for key, value in tree.items()}
            if isinstance(tree, _Finished):
                return str(tree)
            return self._jinja(tree, top, source) if isinstance(tree, str) else tree

        manifest: dict[str, Any] = convert(top, ())
        if mutate:
            mutate(manifest)
        return {key: as_templates(value) for key, value in manifest.items() if value or key != "metadata"}

    def _lone(self, text: str) -> str:
        return self._reference(found[1]) if (found := _MARK.fullmatch(text)) else ""

    def _reference(self, index: str) -> str:
        return self._references[int(index)] if int(index) < len(self._references) else ""

    def _alone(self, source: Field, name: str, *, may_be_number: bool) -> str:
        """Katib pastes text, so only one that stands bare in a template of YAML can become a number."""
        parameter = source.out.study["parameters"][own := own_name(name)]
        if parameter["type"] != "categorical":
            return jinja_for(own, "" if may_be_number else " | string")
        is_whole = all(re.fullmatch(r"-?(0|[1-9]\d*)", value) for value in parameter["values"])
        return jinja_for(own, " | int" if may_be_number and is_whole else "")

    def _jinja(self, text: str, top: Field, source: Field) -> str:
        parts = _MARK.split(text)
        return "".join(
            self._value(self._reference(part), top, source) if index % 2 else self._text(part)
            for index, part in enumerate(parts)
        )

    def _text(self, text: str) -> str:
        if not self.checkpoints:
            return as_literal(text)
        parts = re.split(rf"(?<![\w./-]){re.escape(self.checkpoints)}(?![\w.-])", text)
        self.used |= {self.checkpoints} if len(parts) > 1 else set()
        return "{{ trial.output_dir }}".join(map(as_literal, parts))

    def _value(self, reference: str, top: Field, source: Field) -> str:
        is_new = reference not in self.used
        self.used.add(reference)
        if not (found := _METADATA.fullmatch(reference)):
            return jinja_for(own_name(reference))
        what, _, key = found[1].removesuffix("]").partition("[")
        if what == "Name":
            if is_new:
                source.warn(f"the trial's name becomes `{self._prefix}-NUMBER`, which is not the name of its job")
            return self.trial_name()
        if what == "Namespace":
            if is_new:
                source.warn(f"the trial's namespace is written as `{self.namespace or 'default'}`, wherever it runs")
            return as_literal(self.namespace or "default")
        if not key:
            return as_literal(top.value["kind" if what == "Kind" else "apiVersion"])
        match top.value.get("metadata"):
            case dict(metadata) if isinstance(entries := metadata.get(what.lower()), dict) and key in entries:
                return as_literal(top["metadata"][what.lower()][key].text())
        raise source.error(f"{reference} refers to an entry that the template's own metadata lacks")


def _takes_text(keys: Keys) -> bool:
    is_variable = keys[-3:-2] == ("env",) and keys[-1] == "value"
    return is_variable or keys[-2:-1] in (("command",), ("args",), ("labels",), ("annotations",))
