"""The page, from its static files. Its scripts share one scope, and are joined here, so there is no build step."""

import base64
import hashlib
from functools import cache
from html import escape
from importlib.resources import files
from string import Template
from typing import Literal, NamedTuple

_SHARED_SCRIPTS = ("dom.js", "pictures.js", "study.js")
_LIVE_SCRIPTS = (
    *("service", "status", "views", "session", "widgets", "home", "steering", "results", "evaluations"),
    *("study_page", "compare", "form_parameters", "form_model", "form", "theme"),
)


class Page(NamedTuple):
    html: str
    policy: str
    """Its content security policy: only its own script and style, and no request to any other host."""


@cache
def _read(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _allowing(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def page(kind: Literal["live", "report"], title: str, data: str = "{}") -> Page:
    """`data` is JSON for the script to read."""
    live = kind == "live"
    parts = [f"live/{name}.js" for name in _LIVE_SCRIPTS if live]
    script = "\n".join(map(_read, (*_SHARED_SCRIPTS, *parts, f"{kind}.js")))
    style = _read("page.css") + _read("live/live.css") * live
    policy = (
        f"default-src 'none'; script-src {_allowing(script)}; style-src {_allowing(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * live
    )
    html = Template(_read("page.html")).substitute(
        policy=policy, title=escape(title), style=style, script=script, data=data.replace("<", r"\u003c")
    )
    return Page(html, policy)
