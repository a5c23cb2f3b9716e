"""The pages of projects, runs and members. Pages only read: their forms call the API."""

from functools import cache, partial
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Path, Request, Response
from fastapi.responses import HTMLResponse

from nightgate.workspace.access import Developer, Here, Viewer, holds, own_address
from nightgate.workspace.gates import current_result
from nightgate.workspace.listing import Entry, Listing, tags_by_holder, trends
from nightgate.workspace.lookups import pushed, runner_of, runs_in
from nightgate.workspace.review import ReviewQueue
from nightgate.workspace.routes import members
from nightgate.workspace.routes.parameters import Name, PageNumber, Words
from nightgate.workspace.routes.rendering import ROWS_A_PAGE, render, render_report, render_script
from nightgate.workspace.signoffs import signoffs_shown
from nightgate.workspace.state import NotFound, get
from nightgate.workspace.tables import ROLES, HostedProject, Job, PolicyVersion, PushedRelease

router = APIRouter(default_response_class=HTMLResponse)


@router.get("/health")
def health() -> Response:
    return Response("ok", media_type="text/plain")


@router.get("/workspace.js")
def script() -> Response:
    return render_script("workspace.js", "chat.js")


@router.get("/signin")
def sign_in(request: Request, next: str = "/") -> Response:
    return render(request, "signin", next=own_address(next))


@router.get("/device")
def device(request: Request, asker: Viewer) -> Response:
    return render(request, "device")


@router.get("/")
def projects(request: Request, workspace: Here, asker: Viewer) -> Response:
    with workspace.db() as db:
        found = db.scalars(sa.select(HostedProject).order_by(HostedProject.name)).all()
    listings = [Listing(workspace, each) for each in found]
    return render(request, "projects", rows=[(each.project, each.count(), each.latest()) for each in listings])


@router.get("/projects/{project_id}")
def project(
    request: Request,
    workspace: Here,
    asker: Viewer,
    project_id: int,
    page: PageNumber = 0,
    variant: Name | None = None,
    find: Words = "",
) -> Response:
    with workspace.db() as db:
        found = get(db, HostedProject, project_id, "project")
        policy = db.get(PolicyVersion, (found.id, found.policy_number))
    listing, read = Listing(workspace, found, variant), cache(partial(Entry.of, workspace))
    ids = listing.ids(page * ROWS_A_PAGE, ROWS_A_PAGE + 1, find)
    entries = list(map(read, ids[:ROWS_A_PAGE]))
    speakers = listing.speakers(ROWS_A_PAGE, entries[0].row) if entries and not find else []
    return render(
        request,
        "project",
        project=found,
        policy=policy,
        latest=None if page else listing.latest(),
        entries=entries,
        trends=trends(list(map(read, speakers))),
        variant=variant,
        variants=listing.variants(),
        tags=tags_by_holder(workspace, found),
        find=find,
        page=page,
        has_more=len(ids) > ROWS_A_PAGE,
    )


@router.get("/projects/{project_id}/policies/{number}")
def policy(
    request: Request, workspace: Here, asker: Viewer, project_id: int, number: Annotated[int, Path(ge=0, le=10**9)]
) -> Response:
    with workspace.db() as db:
        found = get(db, HostedProject, project_id, "project")
        version = db.get(PolicyVersion, (found.id, number))
    if not version:
        raise NotFound(f"{found.name} has had no policy {number}")
    return render(request, "policy", project=found, policy=version)


@router.get("/runs/{run_id}")
def run(request: Request, workspace: Here, asker: Viewer, run_id: str) -> Response:
    entry = Entry.of(workspace, run_id)
    row, runs = entry.row, runs_in(workspace, entry.row)
    with workspace.db() as db:
        made = sa.select(Job.id).where(Job.run_id.in_([each.id for each in runs_in(workspace, entry.whole)]))
        job_id = db.scalar(made)
    queues = [queue for each in runs for queue in ReviewQueue.all_of(pushed(workspace, each.id)[1])]
    shown: dict[str, Any] = {"entry": entry, "row": row, "result": entry.result, "queues": queues, "job_id": job_id}
    shown |= {"tags": tags_by_holder(workspace, row.project), "signoffs": signoffs_shown(workspace, entry.result)}
    if isinstance(row, PushedRelease):
        signed = [(each, runner_of(workspace, each)) for each in runs]
        return render(request, "pushed_release", runs=signed, **shown)
    release = current_result(workspace, row.release_id) if row.release_id else None
    runner = runner_of(workspace, row)
    return render(request, "run", release=release, runner=runner, **shown)


@router.get("/runs/{run_id}/report")
def report(workspace: Here, asker: Developer, run_id: str) -> Response:
    return render_report(workspace, Entry.of(workspace, run_id).result_for(asker))


@router.get("/members")
def members_and_tokens(request: Request, workspace: Here, asker: Viewer) -> Response:
    admin = holds(asker, "admin")
    people, acts = (
        (members.list_members(workspace, asker), members.audit_log(workspace, asker, 30)) if admin else ([], [])
    )
    return render(
        request, "members", members=people, acts=acts, tokens=members.list_tokens(workspace, asker), roles=ROLES
    )
