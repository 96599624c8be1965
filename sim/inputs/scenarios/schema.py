"""The JSON Schema of scenario files: the models' own schema, plus catalog names and `extends`."""

from typing import Any

from sim.inputs.files.tree import STARTS_FROM
from sim.inputs.scenarios import catalog
from sim.spec.scenario import Scenario

_ENTRIES = {"Cluster": "system", "Chip": "chip", "Model": "model", "Software": "software"}


def scenario_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema()
    definitions = schema["$defs"]
    schema["properties"]["extends"] = _name("scenario", "A scenario that this one overrides.")
    schema["properties"]["set"] = {"type": "object", "description": "Overrides, by dotted path."}
    schema["properties"]["$schema"] = {"type": "string", "description": "Ignored; for editors."}
    for model, kind in _ENTRIES.items():
        start = STARTS_FROM.get(kind, "system")
        definitions[model]["properties"][start] = _name(kind, f"The {kind} to start from.")
        definitions[model] = {"anyOf": [_name(kind, f"A {kind}."), definitions[model]]}
    definitions["JobLog"] = {"anyOf": [{"type": "string"}, definitions["JobLog"]]}
    training = definitions["TrainingJob"]["properties"]
    training["optimizer"] = training["optimiser"]
    campaign = definitions["Campaign"]["properties"]
    preset = _name("failures", campaign["failures"]["description"])
    campaign["failures"] = {"anyOf": [preset, campaign["failures"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_loosened(schema)}


def _name(kind: str, description: str) -> dict[str, Any]:
    return {
        "type": "string",
        "description": f"{description} A catalog name or a path.",
        "examples": list(catalog.entries(kind)),
    }


def _loosened(schema: Any) -> Any:
    """Any key may come from a `base`, a `system` or an `extends`, so none is required in a file."""
    if isinstance(schema, list):
        return [_loosened(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        "anyOf" if key == "oneOf" else key: _loosened(value)
        for key, value in schema.items()
        if not (key == "required" and isinstance(value, list))
    }
