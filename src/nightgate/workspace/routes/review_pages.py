"""The pages on which reviewers label."""

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from nightgate.labels import rubrics
from nightgate.workspace import content
from nightgate.workspace.access import Here, Reviewer, holds
from nightgate.workspace.lookups import pushed
from nightgate.workspace.review import ReviewQueue
from nightgate.workspace.routes.parameters import Name, PageNumber
from nightgate.workspace.routes.rendering import ROWS_A_PAGE, render, render_script
from nightgate.workspace.tables import PushedRun

router = APIRouter(default_response_class=HTMLResponse)


@router.get("/review.js")
def script() -> Response:
    return render_script("review.js")


@router.get("/review")
def review_queues(request: Request, workspace: Here, asker: Reviewer, page: PageNumber = 0) -> Response:
    with workspace.db() as db:
        newest = sa.select(PushedRun.id).filter_by(sampled=True).order_by(PushedRun.made_at.desc(), PushedRun.id.desc())
        ids = db.scalars(newest.offset(page * ROWS_A_PAGE).limit(ROWS_A_PAGE + 1)).all()
    queues: dict[tuple[str, ...], ReviewQueue] = {}
    for run_id in ids[:ROWS_A_PAGE]:
        for queue in ReviewQueue.all_of(pushed(workspace, run_id)[1]):
            # Reruns share a sample, which is listed once.
            queues.setdefault((queue.criterion.name, *queue.keys), queue)
    shown = sorted((each for each in queues.values() if each.keys), key=lambda each: each.is_finished)
    return render(request, "queue", queues=shown, page=page, has_more=len(ids) > ROWS_A_PAGE)


@router.get("/review/{run_id}")
def review(
    request: Request,
    workspace: Here,
    asker: Reviewer,
    run_id: str,
    criterion: Name,
    case: Name | None = None,
    settle: bool = False,
) -> Response:
    """With `case`, that one alone, for its reviewer to correct or an admin to settle."""
    row, run = pushed(workspace, run_id)
    queue = ReviewQueue.of(run, criterion)
    content.require_readable(row, queue)
    if settle and not holds(asker, "admin"):
        raise HTTPException(403, "only an admin settles a case")
    chosen = queue.item(case).key if case else None
    return render(
        request,
        "review",
        collector=row.project.collector,
        queue=queue,
        is_here=content.is_here(row, queue),
        question=rubrics.question(queue.criterion),
        has_rubric=rubrics.has_rubric(queue.criterion),
        rubric=content.brief_of(row, queue).rubric,
        chosen=chosen,
        settling=queue.opinions.get(chosen) if chosen and settle else None,
    )


@router.get("/review/{run_id}/labels")
def labels(request: Request, workspace: Here, asker: Reviewer, run_id: str, criterion: Name) -> Response:
    """An admin sees every label. A reviewer sees others' only on the cases that they have labelled themselves."""
    queue = ReviewQueue.of(pushed(workspace, run_id)[1], criterion)
    keys = list(queue.opinions) if holds(asker, "admin") else queue.labelled_by(asker.member.name)
    items = {each.key: each for each in queue.items}
    return render(request, "labels", queue=queue, items=[items[key] for key in reversed(keys)])
