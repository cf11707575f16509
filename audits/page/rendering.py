"""Fills a template. Every value is escaped unless it is `Markup`."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from audits.page import formats

_OWN = "audits.page"


def render(template: str, /, *, package: str = _OWN, **values: object) -> str:
    """Templates are sought in the `templates` folder of `package`, and then in ours."""
    return _environment(package).get_template(template).render(values)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(_OWN)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "chance": formats.chance,
        "counted": formats.counted,
        "fixed": formats.fixed,
        "listed": formats.listed,
        "name": formats.name,
        "number": formats.number,
        "percent": formats.percent,
    }
    return environment
