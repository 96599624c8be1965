"""HTML from the Jinja2 templates in `templates/`. Every value is escaped unless marked safe."""

from functools import cache
from typing import TYPE_CHECKING

from sim.views.formats import printable

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    def spell_out_controls(value: object) -> object:
        return value if hasattr(value, "__html__") else printable(value, keep="\n")

    return Environment(
        loader=PackageLoader("sim.views"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=spell_out_controls,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
