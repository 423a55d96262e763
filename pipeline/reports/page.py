"""The report: one HTML file with no script, which needs nothing from outside it."""

import re
from collections import Counter
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from pipeline.core.settings.check import flatten
from pipeline.reports import commands, sentences, text
from pipeline.reports.advice import Advice
from pipeline.reports.findings import Findings
from pipeline.reports.search_figures import search_figures
from pipeline.reports.winner_figures import winner_figures
from pipeline.store.store import Store

LEADERS = 10


@cache
def _template() -> Template:
    """Every value is escaped on its way into the page, so users' words stay text."""
    pages = Environment(
        loader=PackageLoader("pipeline.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": text.number, "counted": text.counted, "notation": _notation}
    return pages.get_template("report.html")


def render(found: Findings, advice: Advice, store: Store) -> str:
    data = {"data": found.result.fingerprint} if found.data.rows else {}
    space = {key: str(dimension) for key, dimension in found.space.items()}
    leaders = found.result.on_front or sorted(found.finished, key=lambda fit: fit.score.error)
    return _template().render(
        text=text,
        sentences=sentences,
        found=found,
        answer=found.answer,
        advice=advice,
        store=store,
        uses=commands.uses(found.answer, store),
        winner_figures=winner_figures(found),
        search_figures=search_figures(found),
        leaders=leaders[:LEADERS],
        causes=Counter(f.score.cause for f in found.fits if f.score.cause).most_common(LEADERS),
        config=flatten({**found.config, "space": space}),
        provenance=found.result.provenance | data,
    )


def _notation(words: str, verbatim: bool = False) -> Markup:
    """E_in, E_val and E_out with real subscripts."""
    if verbatim:
        return escape(words)
    return Markup(re.sub(r"\bE_(in|val|out)\b", r"<i>E</i><sub>\1</sub>", str(escape(words))))
