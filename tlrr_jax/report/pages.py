"""Fills a template into one HTML file, which may load nothing and run no script but its own."""

import base64
import hashlib
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tlrr_jax.report"),
    autoescape=jinja2.select_autoescape(),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(name: str, **values: Any) -> str:
    """`NAME.html`, with `NAME.css` and `NAME.js` inside it."""
    script = _TEMPLATES.get_template(f"{name}.js").render()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = _TEMPLATES.get_template(f"{name}.html")
    page = template.render(page=name, script=script, script_digest=digest, **values)
    return page.encode(errors="replace").decode()  # File names need not be valid Unicode.
