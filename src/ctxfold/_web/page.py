"""The page itself: its styles and its script in one text, under a policy that allows those and nothing else."""

import json
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template

from .._core.data import Json

# The scripts are joined in this order into one module, so that the page can be one file.
_SCRIPTS = (
    "dom",
    "source",
    "words",
    "pieces",
    "chart",
    "changes",
    "conversation",
    "request",
    "comparison",
    "store",
    "search",
    "main",
)


def page(documents: Mapping[str, Json] | None = None) -> str:
    """The page's HTML. With documents the page loads nothing, and without them it asks its server."""
    embedded = (
        f'<script type="application/json" id="{name}">{_inside_a_script(document)}</script>\n'
        for name, document in (documents or {}).items()
    )
    return Template(_asset("page.html")).substitute(
        policy=policy(is_served=documents is None),
        style=_asset("page.css"),
        script=_script(),
        documents="".join(embedded),
    )


def policy(*, is_served: bool) -> str:
    """The Content-Security-Policy. Its last rule makes the browser refuse to parse any string as markup."""
    rules = ["default-src 'none'", f"style-src {_hash(_asset('page.css'))}", f"script-src {_hash(_script())}"]
    if is_served:
        rules.append("connect-src 'self'")
    rules += ["img-src data:", "base-uri 'none'", "form-action 'none'", "require-trusted-types-for 'script'"]
    return "; ".join(rules)


def _inside_a_script(document: Json) -> str:
    """A document as JSON with "<" escaped, which alone can end a script element or change how it is parsed."""
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _script() -> str:
    return "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
