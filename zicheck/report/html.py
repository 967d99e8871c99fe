"""The HTML templates, and the notebook's display. Every value is escaped."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from zicheck.outputs.names import printable
from zicheck.outputs.sections import summary_sections
from zicheck.result import Result

_COMMAND_OR_OPTION = re.compile(r"`(zicheck [^`]+)`|(?<![\w-])(--[a-z][a-z-]+)")


def _prose(text: str) -> Markup:
    safe = str(escape(printable(text)))
    return Markup(_COMMAND_OR_OPTION.sub(r"<code>\1\2</code>", safe))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("zicheck.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters["prose"] = _prose
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def notebook_html(result: Result) -> str:
    return render("notebook.html", sections=summary_sections(result))
