"""Filling in a page's template, with every value escaped."""

from datetime import date
from pathlib import Path
from typing import Any

import jinja2

from PseudoCTLib.core.version import VERSION


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(version=VERSION, today=date.today().isoformat(), **values)
