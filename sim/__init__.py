"""A simulator of AWS Trainium UltraClusters, up to half a million chips.

The names here are the public interface. Each is imported when it is first used, so that
`import sim`, the command's help and the pytest plugin start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sim.version import VERSION

if TYPE_CHECKING:
    from sim.api import Result as Result
    from sim.api import load_result as load_result
    from sim.api import run as run
    from sim.campaign.scheduler.user_policy import Queue as Queue
    from sim.campaign.scheduler.user_policy import Ticket as Ticket
    from sim.collectives.algorithms import add_algorithm as add_algorithm
    from sim.collectives.phase import Phase as Phase
    from sim.engine.scripting import Script as Script
    from sim.engine.scripting import ScriptHandle as ScriptHandle
    from sim.inputs.scenarios.graphs import domain_from_graph as domain_from_graph
    from sim.inputs.scenarios.graphs import domain_graph as domain_graph
    from sim.inputs.scenarios.loading import load as load
    from sim.spec.errors import ScenarioError as ScenarioError
    from sim.spec.scenario import Scenario as Scenario
    from sim.studies.collective_sizes import collective as collective
    from sim.studies.compare import compare as compare
    from sim.studies.forecast import Forecast as Forecast
    from sim.studies.forecast import forecast as forecast
    from sim.studies.forecast import load_forecast as load_forecast
    from sim.studies.plan import plan as plan
    from sim.studies.sweep.grid import sweep as sweep
    from sim.studies.sweep.intervals import intervals as intervals
    from sim.views.text.explain import explain as explain

_HOMES = {
    "Forecast": "sim.studies.forecast",
    "Phase": "sim.collectives.phase",
    "Queue": "sim.campaign.scheduler.user_policy",
    "Result": "sim.api",
    "Scenario": "sim.spec.scenario",
    "ScenarioError": "sim.spec.errors",
    "Script": "sim.engine.scripting",
    "ScriptHandle": "sim.engine.scripting",
    "Ticket": "sim.campaign.scheduler.user_policy",
    "add_algorithm": "sim.collectives.algorithms",
    "collective": "sim.studies.collective_sizes",
    "compare": "sim.studies.compare",
    "domain_from_graph": "sim.inputs.scenarios.graphs",
    "domain_graph": "sim.inputs.scenarios.graphs",
    "explain": "sim.views.text.explain",
    "forecast": "sim.studies.forecast",
    "intervals": "sim.studies.sweep.intervals",
    "load": "sim.inputs.scenarios.loading",
    "load_forecast": "sim.studies.forecast",
    "load_result": "sim.api",
    "plan": "sim.studies.plan",
    "run": "sim.api",
    "sweep": "sim.studies.sweep.grid",
}

__version__ = VERSION
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sim' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
