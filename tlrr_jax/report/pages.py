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


def render(*parts: str, **values: Any) -> str:
    """The last part's `.html`, with the `.css` and `.js` of every part inside it."""
    script = "".join(_TEMPLATES.get_template(f"{part}.js").render() + "\n" for part in parts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = _TEMPLATES.get_template(f"{parts[-1]}.html")
    page = template.render(parts=parts, script=script, script_digest=digest, **values)
    return page.encode(errors="replace").decode()  # File names need not be valid Unicode.
