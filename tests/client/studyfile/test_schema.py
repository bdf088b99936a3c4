import json
import re

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.rig import ROOT, cli, spec
from tunery import loader
from tunery.studyfile.writer import to_dict


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft7Validator.check_schema(schema := json.loads(cli("schema").stdout))
    return jsonschema.Draft7Validator(schema)


def test_the_schema_takes_the_manuals_studies_as_written_and_in_normal_form(validator):
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    texts = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    texts = [text for text in texts if text.startswith(("name:", "run:"))] + [
        (ROOT / "examples/digits/study.yaml").read_text()
    ]
    assert len(texts) > 8
    for text in texts:
        study = YAML(typ="safe").load(text)
        study = study if "parameters" in study else spec(**study)
        validator.validate(study)
        if "template" not in study.get("run", {}):
            validator.validate(to_dict(loader.load(study).spec))


@pytest.mark.parametrize(
    "mistake",
    [
        {"budgte": {}},
        {"algorithm": {"nmae": "tpe"}},
        {"objective": {"metric": "loss", "goal": "least"}},
        {"parameters": {"x": {"type": "float", "mni": 0}}},
        {"parameters": {"x": {"type": "float", "when": ["sgd"]}}},
        {"repeats": "atuo"},
        {"run": {"replicas": {"worker": {"cuont": 2}}}},
    ],
)
def test_the_schema_refuses_a_typo(validator, mistake):
    assert not validator.is_valid(spec(**mistake))
