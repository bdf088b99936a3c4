"""The manual agrees with the product on commands, options, keys, workers' settings, methods and RPCs."""

import ast
import inspect
import re
from importlib.metadata import entry_points

import click
import pytest
from ruamel.yaml import YAML

import tunery
from tests.rig import ROOT
from tunery import loader
from tunery.analysis.plots import Plots
from tunery.v1 import manager_pb2, spec_pb2
from tunery_cli.main import tunery as command_line
from tunery_server.config import parse_config
from tunery_server.studies.spec.definition import Definition

DOCS = ROOT / "docs"
PAGES = {str(page.relative_to(DOCS)): page.read_text() for page in sorted(DOCS.glob("**/*.md"))}
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`([^`]+)`")
OPTION = re.compile(r"(?<![^\s\[])--?[a-z][a-z-]*")
WORKER_KINDS = sorted(point.name for point in entry_points(group="tunery.workers") if point.dist.name == "tunery")
KUBERNETES_KINDS = {"tfjob", "pytorchjob", "trainjob", "adaptdl"}


def blocks(text, *languages):
    return [body for language, body in CODE_BLOCK.findall(text) if language in languages]


def spans(text):
    return [" ".join(span.split()) for span in CODE_SPAN.findall(CODE_BLOCK.sub("", text))]


def words_in_code(*texts):
    code = [each for text in texts for each in (*spans(text), *(body for _, body in CODE_BLOCK.findall(text)))]
    return set(re.findall(r"[\w-]+", " ".join(code)))


def section(page, heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#+ |\Z)", CODE_BLOCK.sub("", PAGES[page]), re.MULTILINE | re.DOTALL)[1]


def rows(text):
    return [line[2:].split(" | ") for line in text.splitlines() if line.startswith("| ")]


def commands(group=command_line, prefix="tunery"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def command_lines(text):
    """The words after each `tunery` that starts a command, up to that command's end or a `--`."""
    lines = [line for body in blocks(text, "sh") for line in body.replace("\\\n", " ").splitlines()]
    lines += [line[2:] for body in blocks(text, "console") for line in body.splitlines() if line.startswith("$ ")]
    for line in [*lines, *spans(text)]:
        yield from re.findall(r"(?:^|[|&;(] *|nohup )tunery ([a-z].*?)(?= -- | [|&;>#]|\)|$)", line)


def is_accepted(line):
    command, words = command_line, line.split()
    while isinstance(command, click.Group) and words:
        if not (command := command.commands.get(words.pop(0))):
            return False
    known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
    return known.issuperset(OPTION.findall(line))


def yaml_examples():
    """Those that are mappings. A Kubernetes template is no YAML until it is rendered."""
    for page, text in PAGES.items():
        for body in blocks(text, "yaml"):
            if "apiVersion:" not in body and isinstance(data := YAML(typ="safe").load(body), dict):
                yield page, data


def test_every_command_line_shown_has_a_real_command_and_real_options():
    shown = [(page, line) for page, text in PAGES.items() for line in command_lines(text)]
    assert len(shown) > 100
    assert not [(page, line) for page, line in shown if not is_accepted(line)]


def test_every_command_is_on_the_command_lines_page():
    page = " ".join(PAGES["reference/command-line.md"].split())
    assert not [name for name, _ in commands() if not re.search(rf"{name}(?![\w-])", page)]


def test_every_option_is_on_a_page_that_shows_its_command():
    missing = []
    for name, command in commands():
        shown = words_in_code(*(text for text in PAGES.values() if name in " ".join(text.split())))
        options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
        missing += [f"{name} {option.opts[-1]}" for option in options if shown.isdisjoint(option.opts)]
    assert not missing


def test_every_study_and_config_file_shown_is_valid():
    """A part of a study lacks the parameters that it names, so only its keys, types and words are checked."""
    others = {"scrape_configs", "groups", "taskRoles", "metadata"}  # Of Prometheus, OpenPAI and Kubernetes.
    examples = [(page, data) for page, data in yaml_examples() if others.isdisjoint(data)]
    assert len(examples) > 50
    refused = []
    for page, data in examples:
        try:
            if data.keys() & {"workers", "trackers", "notifiers", "manager"}:
                parse_config(data)
            elif all(isinstance(value, dict) and "type" in value for value in data.values()):
                loader.read_sent({"parameters": data}, None)
            elif data.keys() >= {"name", "parameters"}:
                Definition(loader.load(data).spec)
            else:
                loader.read_sent({"run": data} if "command" in data else data, None)
        except tunery.InvalidArgumentError as error:
            refused.append(f"{page}: {error}")
    assert not refused


def test_every_key_of_a_study_file_and_of_its_main_sections_is_on_its_page():
    messages = spec_pb2.StudySpec, spec_pb2.Objective, spec_pb2.Parameter, spec_pb2.Budget, spec_pb2.RunSpec
    # A file spells the first two as `command` and `when`, and cannot hold the others.
    unwritten = {"shell_command", "when_any", "directory_digest", "job", "snapshot"}
    keys = {field.name for message in messages for field in message.DESCRIPTOR.fields} - unwritten
    assert not sorted(keys - words_in_code(PAGES["reference/study-file.md"]))


@pytest.mark.parametrize("kind", WORKER_KINDS)
def test_a_workers_pages_have_all_its_settings_with_their_real_defaults(kind):
    own = PAGES[f"platforms/{'agents' if kind == 'agent' else kind}.md"]
    pages = [own, PAGES["platforms/workers.md"], PAGES["platforms/reuse.md"]]
    pages += [PAGES["platforms/kubernetes.md"]] * (kind in KUBERNETES_KINDS)
    workers = YAML(typ="safe").load(blocks(own, "yaml")[0])["workers"]
    example = next(entry for entry in workers.values() if entry["kind"] == kind)

    def settings(entry):
        return parse_config({"workers": {"w": entry}}).workers["w"].settings

    names = type(settings(example)).model_fields.keys()
    assert not sorted(names - words_in_code(*pages))
    for cells in rows("\n".join(pages)):
        name, default = (CODE_SPAN.fullmatch(cell) for cell in [*cells, ""][:2])
        if name and default and name[1] in names:
            unset = {key: value for key, value in example.items() if key != name[1]}
            assert settings(unset | {name[1]: YAML(typ="safe").load(default[1])}) == settings(unset), name[1]


@pytest.mark.parametrize(
    ("heading", "owner"),
    [("connect", tunery.Client), ("Study", tunery.Study), ("Trial", tunery.Trial), ("Plots", Plots)],
)
def test_every_python_method_shown_takes_its_arguments_as_shown(heading, owner):
    shown = [span for cells in rows(section("reference/python.md", heading)) for span in spans(cells[0])]
    # What is no signature, such as `update(budget={...})`, is an example of a call.
    signatures = [span.replace(", ...)", ")") for span in shown if span.endswith(")") and "{" not in span]
    assert len(signatures) > 5
    for signature in signatures:
        function = ast.parse(f"def {signature}: pass").body[0]
        real, given = inspect.signature(getattr(owner, function.name)), function.args
        positional = [each.arg for each in given.args]
        by_position = real.bind_partial(None, *positional).arguments
        assert list(by_position)[1:] == positional, signature
        real.bind_partial(**{each.arg: None for each in given.kwonlyargs})
        defaults = [*zip(reversed(given.args), reversed(given.defaults), strict=False)]
        for argument, default in [*defaults, *zip(given.kwonlyargs, given.kw_defaults, strict=True)]:
            if default:
                assert real.parameters[argument.arg].default == ast.literal_eval(default), signature


def test_the_apis_page_has_every_rpc():
    rpcs = manager_pb2.DESCRIPTOR.services_by_name["ManagerService"].methods_by_name
    assert not sorted(set(rpcs) - words_in_code(PAGES["reference/api.md"]))
