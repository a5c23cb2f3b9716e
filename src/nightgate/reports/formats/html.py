"""A result as HTML: the offline report, a fragment for notebooks, and the parts that other pages are made of."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from nightgate import __version__
from nightgate.records.releases import AnyResult, ReleaseResult, results_in
from nightgate.records.results import Metric, Result
from nightgate.reports import charts, figures, headlines, tables
from nightgate.reports.case_browser import list_cases
from nightgate.reports.formats.release import suite_rows
from nightgate.reports.prediction import prediction_tables
from nightgate.reports.sharing import for_reports
from nightgate.reports.text import COMMAND, plain_lines
from nightgate.reports.trend import recent_results, series_of
from nightgate.store.project import Store


def environment(*loaders: BaseLoader) -> Environment:
    """Templates from `loaders` can extend layout.html and import macros.html. Whatever they print is escaped."""
    made = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("nightgate.reports.formats")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    made.globals.update(charts=charts, figures=figures, tables=tables, headlines=headlines)
    made.globals.update(series_of=series_of, suite_rows=suite_rows, version=__version__)
    made.globals.update(prediction_tables=prediction_tables)
    made.filters.update(prose=_prose, number="{:,}".format, moment="{:%Y-%m-%d %H:%M %Z}".format, by_metric=_by_metric)
    return made


def fragment(result: AnyResult, comparing: bool = False) -> str:
    """For a notebook. It has no script and no case content, and its CSS applies only inside it."""
    results = list(map(for_reports, results_in(result)))
    release = result if isinstance(result, ReleaseResult) else None
    return _own().get_template("fragment.html").render(release=release, results=results, comparing=comparing)


def report(
    store: Store, result: AnyResult, comparing: bool = False, include_content: bool = False, with_trend: bool = True
) -> str:
    """One file that needs no network, about a result and the stored runs behind it."""
    if isinstance(result, Result):
        return (
            _own()
            .get_template("report.html")
            .render(_page(store, result, include_content, with_trend), comparing=comparing)
        )
    pages = {
        name: _page(store, each, include_content, with_trend, 1 / len(result.results))
        for name, each in result.results.items()
    }
    shown = result.model_copy(update={"suites": result.suites | {name: each["result"] for name, each in pages.items()}})
    return _own().get_template("release.html").render(result=shown, pages=pages, comparing=comparing)


def _page(store: Store, result: Result, include_content: bool, with_trend: bool, share: float = 1) -> dict[str, Any]:
    result = result if include_content else for_reports(result)
    run = store.get(result.run_id)
    baseline = store.find(result.baseline_id) if result.baseline_id else None
    listing = list_cases(run, baseline, result, include_content, share)
    trend = recent_results(store, result.run_id) if with_trend else []
    return {"result": result, "trend": trend, "listing": listing}


@cache
def _own() -> Environment:
    return environment()


def _printable(value: Any) -> Any:
    """Spell out control characters, as the terminal does. Markup is a subclass of str, and is left alone."""
    return plain_lines(value) if type(value) is str else value


def _prose(sentence: str) -> Markup:
    return Markup(COMMAND.sub(r"<code>\1</code>", str(escape(plain_lines(sentence)))))


def _by_metric(slices: Sequence[Metric]) -> dict[str, list[Metric]]:
    grouped: dict[str, list[Metric]] = {}
    for each in slices:
        grouped.setdefault(each.id, []).append(each)
    return grouped
