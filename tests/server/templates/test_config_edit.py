import json
import tomllib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tunery.errors import InvalidArgumentError
from tunery_server.templates.config_file import edited, merged

LIGHTNING = """\
# lightning.pytorch==2.4.0
seed_everything: 42

trainer:
    max_epochs: 1_000   # größer ist besser
    default_root_dir: "{{ trial.output_dir }}/logs"
    gradient_clip_val:  # off
    callbacks:
    -   class_path: EarlyStopping
        init_args: {monitor: val_loss, patience: 3}

model:
    lr: 1.0e-3  # 学习率
    eps: 1e-8
    activation: relu
    norm: 'batch'
    layers:  # widths
        - 64  # first
        - 32
    prompt: |  # shown to the model
        Classify # this
        text.

# The end.
"""
HYDRA = """\
# @package _global_
defaults:
  - _self_
  - optimizer: adam

lr: &lr 0.1  # shared
base: &base
  size: 8
  head: {dropout: 0.5, name: "${model.name}"}
  rate: *lr
student: *base  # the same
teacher:
  <<: *base
  frozen: yes
shape: !!python/tuple [1, 2]
decay: !!float 1e-4
loss.weight: 1
"""
MMENGINE = """\
{
\t"_base_": ["../base.json"],
\t"work_dir": "{{ trial.output_dir }}/é",
\t"optim_wrapper": {
\t\t"optimizer": {"type": "SGD", "lr": 0.010, "eps": 1E-8},
\t\t"clip_grad": null
\t},
\t"hooks": {},
\t"milestones": [
\t\t8,
\t\t11
\t]
}
"""
PYPROJECT = """\
# Réglages
name = 'run #{{ trial.number }}'
data.batch = 1_024  # per GPU
since = 2026-01-01 10:00:00

[tool.train]  # main
lr    = 1e-3  # peak
sched = { kind = "cosine", warmup.steps = 10 }
tags = [
    "a",  # first
    "b",  # second
]
notes = '''
[not.a.table]
'''

[[layers]]
size = 64

[tool.other]
"x.y" = true

[[layers]]
size = 32  # last
"""
FILES = {"lightning.yaml": LIGHTNING, "hydra.yml": HYDRA, "mmengine.json": MMENGINE, "pyproject.toml": PYPROJECT}


def load(name, text):
    value = {"json": json.loads, "toml": tomllib.loads}.get(name.partition(".")[2], yaml.full_load)(text)
    return json.dumps(value, sort_keys=True, default=str)


def edit(name, text, parameters, optional=()):
    """Every case also proves that the values are those of a trial's copy."""
    result = edited(name, text, parameters, optional)
    facts = {fact: f"{{{{ trial.{fact} }}}}" for fact in ("output_dir", "number", "study")}
    assert load(name, result) == load(name, merged(name, text, parameters, facts, optional))
    return result


def assert_changes(name, parameters, old, new):
    assert FILES[name].count(old) == 1
    assert edit(name, FILES[name], parameters) == FILES[name].replace(old, new)


@pytest.mark.parametrize("name", FILES)
def test_a_file_without_parameters_stays_with_its_templates(name):
    assert edit(name, FILES[name], {}) == FILES[name]


@pytest.mark.parametrize(
    ("name", "parameter", "value", "old", "new"),
    [
        ("lightning.yaml", "model.lr", 1e-5, "1.0e-3", "1.0e-05"),
        ("lightning.yaml", "trainer.callbacks.0.init_args.patience", 5, "patience: 3", "patience: 5"),
        ("lightning.yaml", "trainer.gradient_clip_val", 0.5, "val:", "val: 0.5"),
        ("lightning.yaml", "model.layers.0", None, "64", "null"),
        ("hydra.yml", "loss.weight", 1.0, "weight: 1", "weight: 1.0"),
        ("mmengine.json", "optim_wrapper.optimizer.lr", 1e-5, "0.010", "1.0e-05"),
        ("mmengine.json", "optim_wrapper.clip_grad.max", 1, "null", '{"max": 1}'),
        ("pyproject.toml", "tool.train.lr", 0.5, "1e-3", "0.5"),
        ("pyproject.toml", "tool.train.sched.warmup.steps", 5, "= 10", "= 5"),
        ("pyproject.toml", "layers.1.size", 16, "32", "16"),
        ("pyproject.toml", "tool.other.x.y", 1, "true", "1"),
    ],
)
def test_only_the_value_changes(name, parameter, value, old, new):
    assert_changes(name, {parameter: value}, old, new)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("lightning.yaml", {"model.lr": 0.001, "trainer.max_epochs": 1000, "trainer.gradient_clip_val": None}),
        ("lightning.yaml", {"model.layers": [64, 32], "model.prompt": "Classify # this\ntext.\n"}),
        ("hydra.yml", {"decay": 0.0001, "student.size": 8, "teacher.head.dropout": 0.5, "base.rate": 0.1}),
        ("mmengine.json", {"optim_wrapper.optimizer": {"eps": 1e-8, "lr": 0.01, "type": "SGD"}}),
        ("pyproject.toml", {"tool.train.lr": 0.001, "data.batch": 1024}),
    ],
)
def test_an_equal_value_stays_as_written(name, parameters):
    assert edit(name, FILES[name], parameters) == FILES[name]


def test_a_float_that_pyyaml_reads_as_text_is_respelled():
    assert_changes("lightning.yaml", {"model.eps": 1e-8}, "1e-8", "1.0e-08")


@pytest.mark.parametrize(
    ("name", "parameter", "old", "new"),
    [
        ("lightning.yaml", "model.activation", "relu", "x"),
        ("lightning.yaml", "model.norm", "'batch'", "'x'"),
        ("hydra.yml", "base.head.name", '"${model.name}"', '"x"'),
        ("pyproject.toml", "name", "'run #{{ trial.number }}'", "'x'"),
    ],
)
def test_a_string_keeps_its_quotes(name, parameter, old, new):
    assert_changes(name, {parameter: "x"}, old, new)


@pytest.mark.parametrize("value", ["no", "1e-5", "007", "12:30", "null", "a: b", ""])
def test_a_string_that_yaml_would_misread_is_quoted(value):
    assert_changes("lightning.yaml", {"model.activation": value}, "relu", f'"{value}"')


def test_a_block_scalar_keeps_the_comment_of_its_header():
    old = "|  # shown to the model\n        Classify # this\n        text."
    assert_changes("lightning.yaml", {"model.prompt": "a\nb"}, old, '"a\\nb"  # shown to the model')


@pytest.mark.parametrize(
    ("name", "parameter", "after", "added"),
    [
        ("lightning.yaml", "model.head.size", "text.\n", "    head:\n        size: 1\n"),
        ("lightning.yaml", "trainer.callbacks.0.n", "3}\n", '        "n": 1\n'),
        ("lightning.yaml", "trainer.callbacks.0.init_args.delta", "patience: 3", ", delta: 1"),
        ("mmengine.json", "optim_wrapper.amp.level", "null", ',\n\t\t"amp": {\n\t\t\t"level": 1\n\t\t}'),
        ("mmengine.json", "hooks.n", '"hooks": {', '"n": 1'),
        ("pyproject.toml", "data.loader.workers", "10:00:00\n", "data.loader.workers = 1\n"),
        ("pyproject.toml", "layers.0.bias", "64\n", "bias = 1\n"),
        ("pyproject.toml", "tool.train.sched.warmup.from", "steps = 10", ", warmup.from = 1"),
    ],
)
def test_a_new_key_goes_after_those_beside_it(name, parameter, after, added):
    assert_changes(name, {parameter: 1}, after, after + added)


def test_a_new_toml_key_goes_above_the_first_table_and_its_comment():
    assert edit("c.toml", "# File\n\n# Table\n[t]\n", {"x": 1}) == "# File\n\nx = 1\n\n# Table\n[t]\n"


@pytest.mark.parametrize("name", FILES)
def test_an_optional_parameter_is_not_added(name):
    assert edit(name, FILES[name], {"gpus": 2}, ["gpus"]) == FILES[name]


@pytest.mark.parametrize(
    ("name", "parameter", "value", "old", "new"),
    [
        ("lightning.yaml", "model.layers", [64, 32, 8], "- 32\n", "- 32\n        - 8\n"),
        ("lightning.yaml", "model.layers", [64], "        - 32\n", ""),
        ("mmengine.json", "milestones", [8, 11, 12], "11\n", "11,\n\t\t12\n"),
        ("mmengine.json", "milestones", [8], ",\n\t\t11", ""),
        ("pyproject.toml", "tool.train.tags", ["a", "b", "c"], "second\n", 'second\n    "c",\n'),
    ],
)
def test_a_list_of_another_length_keeps_its_layout(name, parameter, value, old, new):
    assert_changes(name, {parameter: value}, old, new)


def test_a_block_scalar_in_a_list_may_have_a_comment():
    assert edit("c.yaml", "a:\n- >  # c\n  b\nx: 1\n", {"x": 2}) == "a:\n- >  # c\n  b\nx: 2\n"


def test_a_replaced_list_leaves_its_comments():
    old = "  # widths\n        - 64  # first\n        - 32"
    assert_changes("lightning.yaml", {"model.layers": 2}, old, " 2  # widths\n        # first")


def test_a_replaced_toml_table_leaves_the_others():
    text = "a = 1\n\n[t]  # gone\nb = 2\n\n[u]\nc = 0x3\n"
    assert edit("c.toml", text, {"t": 4}) == "a = 1\nt = 4\n\n  # gone\n\n[u]\nc = 0x3\n"


def test_a_replaced_dotted_key_rewrites_only_its_inline_table():
    old, new = '{ kind = "cosine", warmup.steps = 10 }', '{kind = "cosine", warmup = 1}'
    assert_changes("pyproject.toml", {"tool.train.sched.warmup": 1}, old, new)


def test_a_value_at_an_anchor_leaves_its_aliases():
    assert_changes("hydra.yml", {"lr": 0.2}, "&lr 0.1", "&lr 0.2")


def test_an_alias_keeps_the_value_that_its_anchor_loses():
    assert edit("c.yaml", "a: &a 1\nb: *a  # b\n", {"a": 2, "b": 1}) == "a: &a 2\nb: 1  # b\n"


def test_a_value_inside_an_alias_spells_it_out():
    copy = 'student: {size: 4, head: {dropout: 0.5, name: "${model.name}"}, rate: *lr}'
    assert_changes("hydra.yml", {"student.size": 4}, "student: *base", copy)


def test_a_key_that_is_merged_in_is_overridden():
    assert_changes("hydra.yml", {"teacher.size": 4}, "yes\n", "yes\n  size: 4\n")


@pytest.mark.parametrize(
    ("value", "expected"), [(2, "a: 2\nc: &b 1\nd: *b\n"), ({"b": 2}, "a: {b: &b 2}\nc: &b_ 1\nd: *b_\n")]
)
def test_an_anchor_inside_a_replaced_value_moves_to_its_first_alias(value, expected):
    assert edit("c.yaml", "a: {b: &b 1}\nc: *b\nd: *b\n", {"a": value}) == expected


def test_an_alias_bomb_stays_small():
    text = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{l: *a{n - 1}, r: *a{n - 1}}}\n" for n in range(1, 60))
    assert len(edited("c.yaml", text, {"a59.l.x": 2}, ())) < len(text) + 30


@pytest.mark.parametrize("name", FILES)
def test_crlf_stays(name):
    parameters = {"new.a": 1, "model.prompt": "x", "model.layers": 1, "tool.train.tags": ["c"]}
    expected = edit(name, FILES[name], parameters).replace("\n", "\r\n")
    assert edit(name, FILES[name].replace("\n", "\r\n"), parameters) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("c.yaml", "a: 1  # c", "a: 1  # c\nx: 2"),
        ("c.yaml", "a:", "a:\nx: 2"),
        ("c.yaml", "\ufeffa: 1", "\ufeffa: 1\nx: 2"),
        ("c.toml", "a = 1", "a = 1\nx = 2"),
        ("c.json", '{"a": 1}', '{"a": 1, "x": 2}'),
    ],
)
def test_a_file_needs_no_final_newline(name, text, expected):
    assert edit(name, text, {"x": 2}) == expected


@pytest.mark.parametrize("text", ["a: |\n  b", "a: |+\n  b\n\n"])
def test_a_new_key_does_not_change_the_end_of_a_block_scalar(text):
    assert edit("c.yaml", text, {"x": 2}) == f"x: 2\n{text}"


@pytest.mark.parametrize("text", ["", "# to come\n", "---\n# to come\n"])
def test_an_empty_yaml_file_gets_the_parameters(text):
    assert edit("c.yaml", text, {"x": 2}) == f"{text}x: 2\n"


def test_what_cannot_be_edited_in_place_is_rewritten_below_its_comments():
    assert edit("c.yaml", "a: [b: 1]  # no braces\n", {"a.0.c": 2}).startswith("# no braces\na:")


@pytest.mark.parametrize(("parameters", "told"), [({"name.x": 1}, "has no place"), ({"name": None}, "has no null")])
def test_what_cannot_be_merged_is_refused(parameters, told):
    with pytest.raises(InvalidArgumentError, match=told):
        edited("c.toml", PYPROJECT, parameters, ())


def names(value, prefix=""):
    if isinstance(value, dict):
        yield from (f"{prefix}new", f"{prefix}more.new")
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{prefix}{key}"
            yield from names(child, f"{prefix}{key}.")


TEXTS = st.text(st.characters(codec="utf-8"), max_size=4) | st.text("\\'\"{} a:#,\n") | st.sampled_from(["no", "1e-5"])
SCALARS = TEXTS | st.none() | st.booleans() | st.integers(-9, 99) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["size", "on", "a b"]), inner),
    max_leaves=4,
)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=50)
@given(data=st.data())
def test_any_parameters_mean_what_they_do_in_a_trial(name, data):
    keys = st.sampled_from(list(names(json.loads(load(name, FILES[name])))))
    parameters = data.draw(st.dictionaries(keys, VALUES, min_size=1, max_size=4))
    optional = data.draw(st.sets(st.sampled_from(list(parameters))))
    try:
        load(name, merged(name, FILES[name], parameters, {"output_dir": "", "number": 0}, optional))
    except (InvalidArgumentError, yaml.YAMLError):  # Such as a merge key whose anchor became a number.
        return
    edit(name, FILES[name], parameters, optional)
