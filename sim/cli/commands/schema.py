"""`ultrasim schema`."""

import json

from sim.cli.terminal import say


def command() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    from sim.inputs.scenarios.schema import scenario_schema

    say(json.dumps(scenario_schema(), indent=2))
