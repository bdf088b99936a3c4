import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tunery.errors import InvalidArgumentError
from tunery.v1 import spec_pb2
from tunery_server.templates import CommandTemplate


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('a b; $(touch x) "q"', 'a b; $(touch x) "q"'),
        ("", ""),
        ("{{ lr }} {% if", "{{ lr }} {% if"),
        ("a\r\nb\n", "a\r\nb\n"),
        (True, "true"),
        (None, "null"),
        (1e-5, "1e-05"),
        ([1, "é", False], '[1, "é", false]'),
        ({"b": None, "a": 1.0}, '{"a": 1.0, "b": null}'),
    ],
)
def test_a_value_is_one_argument_as_text_or_json(study, value, text):
    command = study.render(["train", "{{ x }}", "--x={{ x }}", "{{ 'x' ~ x }}"], {"X": "{{ x }}"}, x=value)
    assert command.argv == ("train", text, f"--x={text}", f"x{text}")
    assert command.env == {"X": text}


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ lr * 2 }}", "0.5"),
        ("{{ 2 ** n }}", "8"),
        ('{{ "%.3f" | format(lr) }}', "0.250"),
        ('{{ "{:04d}-{}".format(n, x) }}', "0003-a b"),
        ("{{ '%05.1f in 2024' % lr }}", "000.2 in 2024"),
        ("{{ n > 2 }}", "true"),
        ("{{ [amp, none, n] | join(',') }}", "false,null,3"),
        ("{{ x.split() | map('upper') }}", '["A", "B"]'),
        ("{{ '<a&b>' | tojson }}", '"<a&b>"'),
        ("{{ trial.study }}/{{ trial.number }}:{{ trial.output_dir }}", "digits/7:/out/a b"),
        ("{{ trial.study.split('i')[2] }}", "ts"),
        (
            "{% set w = n * 2 %}{% for i in range(n) if i != 1 %}{{ w + i }}{{ ',' if not loop.last }}{% endfor %}",
            "6,8",
        ),
        (
            "{% for k, v in trial.parameters.items() if v is string %}{{ trial.parameters[k] }};{% endfor %}",
            "adam;a b;",
        ),
        ("{{ momentum | default(0) }}", "0"),
        ("{{ momentum or 0 }}", "0"),
        ("{{ trial.parameters.get('momentum', 1) }}", "1"),
        ("{{ momentum is defined }}", "false"),
        ("{{ momentum if momentum is defined else 2 }}", "2"),
        ("{% if momentum > 0.5 or n > 1 %}yes{% endif %}", "yes"),
        ("{% if momentum * 2 > 1 %}high{% else %}low{% endif %}", "low"),
        ("run{% if nesterov %}-n{% endif %}", "run"),
        ('{"model":{"lr":{{ lr }}}}', '{"model":{"lr":0.25}}'),
        ("${#x} ${x%y} {# kept #} {{ n }}", "${#x} ${x%y} {# kept #} 3"),
        ("{% raw %}{{.Name}}{% endraw %}", "{{.Name}}"),
        ("{% raw %}\n{% if %}\n{% endraw %}", "\n{% if %}\n"),
        ("a\r\n", "a\r\n"),
        ("", ""),
    ],
)
def test_expressions_keep_types_and_other_braces_stay_text(study, source, text):
    assert study.arguments(source) == [text]


@pytest.mark.parametrize(
    ("source", "with_sgd"),
    [
        ("--momentum={{ momentum }}", "--momentum=0.9"),
        ("--m={{ momentum * 10 }}", "--m=9.0"),
        ("--m={{ momentum | round(1) }}", "--m=0.9"),
        ("--m={{ '%r' | format(momentum) }}", "--m=0.9"),
        ("--m={{ [lr, momentum] }}", "--m=[0.25, 0.9]"),
        ("--m={{ momentum > 0.5 }}", "--m=true"),
        ("--m={{ trial.parameters['momentum'] }}", "--m=0.9"),
        ("{% set m = momentum * 10 %}--m={{ m }}", "--m=9.0"),
        ("--m={% for i in range(momentum | int + 1) %}{{ i }}{% endfor %}", "--m=0"),
        ("{% if nesterov %}--nesterov{% endif %}", "--nesterov"),
        ("{% if momentum is defined %}--m={{ momentum }}{% endif %}", "--m=0.9"),
        ("{{ '--sgd' if optimizer == 'sgd' }}", "--sgd"),
        ("{{ '--sgd' if optimizer == 'sgd' else '' }}", "--sgd"),
    ],
)
def test_what_is_inactive_or_left_empty_is_left_out(study, source, with_sgd):
    command, env = ["train", "--verbose", source, "end"], {"M": source}
    assert study.render(command, env).argv == ("train", "--verbose", "end")
    assert study.render(command, env).env == {}
    assert study.render(command, env, **study.sgd).argv == ("train", "--verbose", with_sgd, "end")
    assert study.render(command, env, **study.sgd).env == {"M": with_sgd}


def test_an_empty_value_inside_an_if_stays(study):
    assert study.arguments("{% if amp %}{{ x }}{% endif %}", amp=True, x="") == [""]


@pytest.mark.parametrize("form", [list, " ".join])
@pytest.mark.parametrize(
    "arguments",
    [
        ["--momentum", "{{ momentum }}"],
        ["-m", "{{ momentum * 2 }}", "data.csv"],
        ["--set", "momentum={{ momentum }}"],
        ["--momentum", "{% if optimizer == 'sgd' %}{{ momentum }}{% endif %}", "--lr={{ lr }}"],
        ["--precision", "{{ 16 if amp }}"],
        ["{% if amp %}--momentum{% endif %}", "{{ momentum }}"],
        ["{% if optimizer == 'adam' %}--momentum{% endif %}", "{{ momentum }}"],
    ],
)
def test_a_flag_that_would_dangle_is_refused(study, form, arguments):
    error = study.refusal(form(["train", *arguments]))
    assert "would dangle" in error.problem
    assert "write them as one argument" in error.problem
    assert error.field == ("run.command[2]" if form is list else "run.shell_command")


def test_a_dangling_flag_is_found_in_a_space_too_large_to_list(study):
    study.add("kind", list(range(100)))
    study.add("size", (1, 9), when={"kind": list(range(99))})
    command = ["train", "{{ lr * n }}{{ x ~ amp }}", "--size", "{{ size }}"]
    assert "`--size={{ size }}`" in study.refusal(command).problem


def test_a_guard_on_the_parent_does_not_cover_a_second_condition(study):
    study.add("damping", (0.0, 1.0), when={"nesterov": [True]})
    assert "dangle" in study.refusal("train {% if optimizer == 'sgd' %}--d {{ damping }}{% endif %}").problem
    assert study.arguments("{% if nesterov %}--d{% endif %}", "{{ damping }}") == []


def test_a_flag_under_the_same_condition_as_its_value_works(study):
    arguments = "{% if optimizer == 'sgd' %}--momentum{% endif %}", "{{ momentum }}", "--lr", "{{ lr }}"
    assert study.arguments(*arguments) == ["--lr", "0.25"]
    assert study.arguments(*arguments, **study.sgd) == ["--momentum", "0.9", "--lr", "0.25"]


@pytest.mark.parametrize("before", ["--", "-1", "--lr=1", "data.csv"])
def test_what_is_no_flag_cannot_dangle(study, before):
    assert study.arguments(before, "{{ momentum }}") == [before]


def test_trial_args_is_one_argument_for_each_active_parameter(study):
    expected = ["--amp=false", "--lr=0.25", "--n=3", "--optimizer=adam", "--x=a b"]
    assert study.arguments("{{ trial.args }}") == expected
    assert study.arguments("{{ trial.args | join(' ') }}") == [" ".join(expected)]
    assert json.loads(*study.arguments("{{ trial.parameters }}")) == study.point
    assert "of its own" in study.refusal(["train", "--all={{ trial.args }}"]).problem
    assert study.refusal(["train"], {"ALL": "{{ trial.args }}"}).field == "run.env.ALL"


@pytest.mark.parametrize(
    ("run", "field"),
    [
        ({}, "run.command"),
        ({"shell_command": " \n"}, "run.command"),
        ({"command": ["", "a"]}, "run.command[0]"),
        ({"command": ["{{ momentum }}"]}, "run.command"),
        ({"command": ["a"], "shell_command": "b"}, "run.shell_command"),
        ({"command": ["a", "b\0"]}, "run.command[1]"),
        ({"command": ["a"], "env": {"1A": ""}}, "run.env.1A"),
        ({"command": ["a"], "env": {"A=B": ""}}, 'run.env["A=B"]'),
        ({"command": ["a"], "env": {"A\n": ""}}, 'run.env["A\\n"]'),
        ({"command": ["a"], "env": {"TUNERY_TOKEN": "t"}}, "run.env.TUNERY_TOKEN"),
        ({"command": ["a"], "env": {"A": "{{ typo }}"}}, "run.env.A"),
    ],
)
def test_a_bad_run_section_names_its_field(study, run, field):
    with pytest.raises(InvalidArgumentError) as caught:
        CommandTemplate(spec_pb2.RunSpec(**run), study.space)
    assert caught.value.field == field


@pytest.mark.parametrize(
    ("command", "values", "problem", "field"),
    [
        (["train", "{{ 1 / n }}"], {"n": 0}, "with n=0: division by zero", "run.command[1]"),
        (["train", "{{ x }}"], {"x": "a\0"}, "NUL", "run.command[1]"),
        ("train {{ trial.args }}", {"x": "a\0"}, "NUL", "run.shell_command"),
        ("train {{ x }}", {"x": "é" * 70_000}, "128000 bytes", "run.shell_command"),
        (["train", "{{ x }}{{ x }}"], {"x": "a" * 70_000}, "128000 bytes", "run.command[1]"),
    ],
)
def test_what_fails_with_some_values_fails_only_that_trial(study, command, values, problem, field):
    template = study.compile(command)
    with pytest.raises(InvalidArgumentError, match=problem) as caught:
        template.render(study.point | values, study="s", number=1, output_dir="/o")
    assert caught.value.field == field
    assert template.render(study.point, study="s", number=2, output_dir="/o").argv


def test_threads_share_a_template(study):
    template = study.compile("{% set k = trial.number %}train {% for i in range(50) %}{{ k }} {% endfor %}")
    with ThreadPoolExecutor(4) as pool:
        commands = pool.map(lambda k: template.render(study.point, study="s", number=k, output_dir="/o"), range(40))
    assert [list(command.env.values()) for command in commands] == [[str(k)] * 50 for k in range(40)]
