import json

from tests import rig

pytestmark = rig.on_sqlite

TRAIN = """\
if [ "$TUNERY_TRIAL" = 4 ]; then printf '\\033]0;title\\007RuntimeError: *no* <b>room</b> `here`\\n'; exit 1; fi
echo "accuracy=$1"
"""


def test_a_run_ends_with_the_short_form_and_the_command_has_every_format(client, tmp_path):
    project = rig.write_files(tmp_path / "project", {"train.sh": TRAIN})
    spec = rig.managed(
        ["sh", "train.sh", "{{ x }}"],
        12,
        objective={"metric": "accuracy", "goal": "maximize"},
        parameters={"x": {"type": "float", "min": 0.1, "max": 0.5, "default": 0.2}},
        algorithm={"name": "sobol", "seed": 1},
    )
    reach = "--address", client.address
    ending = rig.cli("run", rig.write_study(project, spec), *reach).stdout.partition("\n\n")[2].splitlines()
    assert ending[0].startswith("Your defaults (trial 1) gave 0.2. The best trial is better by")
    assert "  x: {type: float, min: 0.1, max: 0.9, default: 0.2}" in ending
    assert ending[-1] == f"The whole summary: tunery summary s --address {client.address}"

    text, form, markdown, html = (
        rig.cli("summary", "s", "--format", each, *reach).stdout for each in ("text", "json", "markdown", "html")
    )
    assert set(ending[:-1]) < set(text.splitlines())
    assert f"  tunery confirm s --address {client.address}" in text
    found = json.loads(form)
    assert (found["at_bounds"], found["importance"]) == ([{"parameter": "x", "side": "max"}], {"x": 1})
    assert [found["best"]] == json.loads(rig.cli("best", "s", "--format", "json", *reach).stdout)
    assert markdown.startswith("# Study `s`\n")
    assert "```\nx: {type: float, min: 0.1, max: 0.9, default: 0.2}\n```" in markdown
    assert "*no* &lt;b&gt;room" in html
    assert "\033" not in text + markdown

    study = client.get_study("s")
    assert "looks too narrow" in study._repr_html_()
    assert "<pre>x: {type: float" in study.summary()._repr_html_()


def test_compare_prints_tables_and_a_study_with_no_result_has_a_summary(client):
    rig.finish(client.create_study(rig.spec(name="a|*b*", budget={"max_trials": 2})), 3, 2)
    rig.finish(client.create_study(rig.spec(name="c", description="long " * 20 + "end")), None)
    reach = "--address", client.address
    lines = [line.split() for line in rig.cli("compare", "a|*b*", "c", *reach).stdout.splitlines()]
    assert ["best", "trial", "2", "none"] in lines
    assert ["budget.max_trials", "2"] in lines
    assert ["c:", *["long"] * 20, "end"] in lines
    assert "|  | a\\|\\*b\\* | c |" in rig.cli("compare", "a|*b*", "c", "--format", "markdown", *reach).stdout
    assert "<figcaption>Best so far" in rig.cli("compare", "a|*b*", "c", "--format", "html", *reach).stdout
    assert "No trial has a result yet." in rig.cli("summary", "c", *reach).stdout
    found = json.loads(rig.cli("summary", "c", "--format", "json", *reach).stdout)
    assert (found["best"], found["at_bounds"], found["importance"]) == (None, [], {})
    assert "<script" not in rig.cli("summary", "c", "--format", "html", *reach).stdout
