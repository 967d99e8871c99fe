"""The HTML templates, and the notebook's display. Every value is escaped."""

import base64
import re
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import deflate
import numpy as np
import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from zicheck.outputs.names import printable
from zicheck.outputs.sections import findings_list, summary_sections
from zicheck.report.labels import path_hider
from zicheck.result import ResultData

_COMMAND_OR_OPTION = re.compile(r"`([^`]+)`|(?<![\w-])(--[a-z][a-z-]+)")
_DIGITS = 5  # significant ones, of the numbers that a page's script gets


@pass_context
def _prose(context: Context, text: str) -> Markup:
    """A sentence without absolute paths, and with its commands set as code."""
    safe = str(escape(printable(context["hide_paths"](text))))
    return Markup(_COMMAND_OR_OPTION.sub(r"<code>\1\2</code>", safe))


def _rounded(values: Any) -> orjson.Fragment:
    """The JSON of a NumPy array or scalar."""
    if values.dtype.kind == "f":
        sizes = np.where(np.isfinite(values) & (values != 0), abs(values), 1).astype(float)
        scale = 10.0 ** np.clip(_DIGITS - 1 - np.floor(np.log10(sizes)), 0, 300)
        values = np.rint(values * scale) / scale
    text = orjson.dumps(values.copy(order="C"), option=orjson.OPT_SERIALIZE_NUMPY)
    return orjson.Fragment(text)


def _script_json(value: Any) -> Markup:
    """With every "<" escaped, no name can end the script element. NaN becomes null."""
    return Markup(orjson.dumps(value, default=_rounded).decode().replace("<", "\\u003c"))


@cache
def _packed_plotly() -> Markup:
    """plotly.js, gzipped to under half its size. Finding the package does not import it."""
    package = Path(find_spec("plotly").origin).parent  # type: ignore[union-attr, arg-type]
    script = (package / "package_data" / "plotly.min.js").read_bytes()
    return Markup(base64.b64encode(deflate.gzip_compress(script, 1)).decode())


@cache
def _asset(name: str) -> Markup:
    return Markup((Path(__file__).parent / "templates" / name).read_text("utf-8"))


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
    environment.filters |= {"prose": _prose, "script_json": _script_json}
    environment.globals |= {"asset": _asset, "packed_plotly": _packed_plotly}
    return environment


def render(template: str, hide_paths: Callable[[str], str], **values: Any) -> str:
    return _environment().get_template(template).render(values, hide_paths=hide_paths)


def notebook_html(result: ResultData) -> str:
    """The terminal's summary, and for a check its findings in full."""
    summary, sections = result.summary, summary_sections(result)
    sections += findings_list(summary) if summary["command"] == "check" else []
    return render("notebook.html", path_hider([summary]), sections=sections)
