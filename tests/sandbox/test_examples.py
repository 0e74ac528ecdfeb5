import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from contrib.schemas.generate import FORMATS, schema_text

ROOT = Path(__file__).parents[2]
EXAMPLES, SCHEMAS = ROOT / "contrib/examples", ROOT / "contrib/schemas"
SCENARIOS = [
    *sorted(EXAMPLES.glob("*.yaml")),
    ROOT / "autoscaler/cli/demo.yaml",
    ROOT / "autoscaler/cli/demo-any-type.yaml",
    ROOT / "contrib/benchmarks/large-day.yaml",
    ROOT / "tests/sandbox/version-1.yaml",
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lower", "higher"),
    [
        ("web-day", "cost", "evictions"),
        ("batch-burst", "cost", "launches"),
        ("ai-cluster", "waitSeconds", "cost"),
        ("any-type", "cost", None),
        ("gpus-from-zero", "waitSeconds", "cost"),
        ("spot-stock-out", "cost", "evictions"),
    ],
)
def test_each_example_shows_its_trade_off(cli, name, lower, higher):
    status, out, _ = cli("simulate", EXAMPLES / f"{name}.yaml", "-o", "json")

    first, second, *_ = runs = json.loads(out)["runs"]
    assert (status, json.loads(out)["notes"]) == (0, [])
    assert second[lower] < first[lower]
    assert not higher or second[higher] > first[higher]
    assert not any(run["stillWaiting"] for run in runs)


@pytest.mark.parametrize(
    "name", [pytest.param("flat", marks=pytest.mark.slow), pytest.param("spikes", marks=pytest.mark.long)]
)
def test_neither_way_to_optimize_costs_more_than_the_defaults(cli, name):
    usual, cost, calm = json.loads(cli("simulate", EXAMPLES / f"{name}.yaml", "-o", "json").out)["runs"]

    assert cost["cost"] < calm["cost"] < usual["cost"]
    assert calm["evictions"] < cost["evictions"]


@pytest.mark.long
def test_optimizing_a_day_saves_as_consolidation_does_with_a_third_of_its_evictions(cli):
    day = EXAMPLES / "web-day.yaml"
    _, consolidated = json.loads(cli("simulate", day, "-o", "json").out)["runs"]
    optimized, _ = json.loads(cli("simulate", day, "--optimize=cost", "-o", "json").out)["runs"]

    assert optimized["cost"] < 1.01 * consolidated["cost"]
    assert optimized["evictions"] < consolidated["evictions"] / 3


@pytest.mark.slow
def test_day_two_shows_each_cause_and_a_roll_that_stops(cli):
    report = json.loads(cli("simulate", EXAMPLES / "day-two.yaml", "-o", "json").out)

    alone, looked_after = report["runs"]
    assert alone["podsLost"] > looked_after["podsLost"] == 0
    assert looked_after["removals"].keys() == {"Drifted", "Unhealthy", "Interrupted", "Retired"}
    assert "the roll of spot has stopped" in " ".join(report["notes"])


@pytest.mark.parametrize("name", FORMATS)
def test_the_published_schema_is_current(name):
    assert (SCHEMAS / name).read_text() == schema_text(FORMATS[name]), "run contrib/schemas/generate.py"


def mistakes(schema, document):
    validator = jsonschema.Draft202012Validator(json.loads((SCHEMAS / schema).read_text()))
    return [error.message for error in validator.iter_errors(json.loads(json.dumps(document)))]


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_the_schemas_take_what_we_ship_and_refuse_a_slip(path):
    document = yaml.safe_load(path.read_text())

    assert not mistakes("scenario.json", document)
    assert mistakes("scenario.json", document | {"groups": [{"name": "web", "cpus": 4}]})
    for config in (each["config"] for each in document["settings"] if "config" in each):
        assert not mistakes("config.json", config)
        assert mistakes("config.json", config | {"pool": []})
