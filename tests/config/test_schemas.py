import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import nightgate.examples

EXAMPLES = Path(nightgate.examples.__file__).parent
PUBLISHED = Path(__file__).parents[2] / "docs/schemas"


@pytest.mark.parametrize(("kind", "pattern"), [("project", "*/nightgate.yaml"), ("policy", "*/release.yaml")])
def test_the_published_schema_is_current_and_fits_the_examples(project, kind, pattern):
    schema = project.run("schema", kind).json
    assert json.loads((PUBLISHED / f"{kind}.json").read_text()) == schema, f"Save `nightgate schema {kind}` again."
    validator = jsonschema.Draft202012Validator(schema)
    for path in EXAMPLES.glob(pattern):
        document = yaml.safe_load(path.read_text())
        validator.validate(document)
        listed = "evaluators" if kind == "project" else "rules"
        assert not validator.is_valid(document | {listed: [document[listed][0] | {"unknown": 1}]})
