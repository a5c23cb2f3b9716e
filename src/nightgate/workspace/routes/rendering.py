"""Turns a template into a page, which may load only our own scripts."""

from functools import cache
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from nightgate.records.releases import AnyResult
from nightgate.reports.formats import html
from nightgate.workspace.access import csrf_token, holds
from nightgate.workspace.state import Workspace

ROWS_A_PAGE = 30
_LOCKED = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def render(request: Request, name: str, status: int = 200, collector: str | None = None, **values: Any) -> Response:
    asker = getattr(request.state, "asker", None)
    csrf = csrf_token(request) if "session" in request.scope else ""
    values |= {"asker": asker, "may": lambda role: asker and holds(asker, role), "csrf": csrf, "collector": collector}
    policy = f"{_LOCKED}; script-src 'self'; form-action 'none'; connect-src 'self' {collector or ''}".strip()
    page = _templates().get_template(f"{name}.html").render(values)
    return HTMLResponse(page, status, {"content-security-policy": policy})


@cache
def _templates() -> Environment:
    return html.environment(PackageLoader("nightgate.workspace"))


def render_script(*names: str) -> Response:
    """Several files as one script. Like a template, each may be the workspace's or the report's."""
    templates = _templates()
    assert templates.loader
    sources = (templates.loader.get_source(templates, name)[0] for name in names)
    return Response("\n".join(sources), media_type="text/javascript")


def render_report(workspace: Workspace, result: AnyResult, comparing: bool = False) -> Response:
    """For developers only, since reviewers must not see verdicts. The sandbox gives its script a separate origin."""
    page = html.report(workspace.store(result.project), result, comparing, include_content=True, with_trend=False)
    return HTMLResponse(page, headers={"content-security-policy": "sandbox allow-scripts; frame-ancestors 'none'"})
