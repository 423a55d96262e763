"""The report: one HTML file with no script, which needs nothing from outside it."""

import re
from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from pipeline.reports import text
from pipeline.reports.advice import advise
from pipeline.reports.chart import Figure
from pipeline.reports.findings import Findings
from pipeline.reports.path_figures import lam_and_steps, validation_curve
from pipeline.reports.search_figures import search_figures
from pipeline.reports.winner_figures import fit_figures, learning_curves
from pipeline.selection.rules import candidates
from pipeline.settings.check import flatten

LEADERS = 10


def render(found: Findings) -> str:
    """Every value is escaped on its way into the page, so users' words stay text."""
    pages = Environment(
        loader=PackageLoader("pipeline.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "number": text.number,
        "counted": text.counted,
        "span": text.span,
        "spread": text.spread,
        "lam_verdict": text.lam_verdict,
        "rounded": text.rounded,
        "bought": text.what_it_bought,
        "how_chosen": text.how_chosen,
        "caveats": text.what_E_out_is_of,
        "symbol": text.symbol,
        "settings": text.settings_line,
        "ordered": text.ordered,
        "notation": _notation,
    }
    pool = sorted(candidates(fit.score for fit in found.fits), key=lambda score: score.E_val)
    by_number = {fit.score.trial.number: fit for fit in found.fits}
    space = {key: str(dimension) for key, dimension in found.space.items()}
    return pages.get_template("report.html").render(
        found=found,
        answer=found.answer,
        advice=advise(found),
        winner_figures=list(_winner_figures(found)),
        search_figures=search_figures(found),
        leaders=[by_number[score.trial.number] for score in pool[:LEADERS]],
        config=flatten({**found.config, "space": space}),
        errors=text.ERRORS,
        verdicts=text.VERDICTS,
    )


def _winner_figures(found: Findings) -> Iterator[Figure]:
    yield from filter(None, [validation_curve(found), lam_and_steps(found), learning_curves(found)])
    yield from fit_figures(found)


def _notation(words: str) -> Markup:
    """E_in, E_val and E_out with real subscripts."""
    return Markup(re.sub(r"\bE_(in|val|out)\b", r"<i>E</i><sub>\1</sub>", str(escape(words))))
