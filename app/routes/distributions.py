import io
import json
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import Query as Parameter
from fastapi import Response
from sqlalchemy import select

from app.routes.common import Calling, PathId, make_router
from app.tables import Job, RiskRow
from fde.specs import query
from fde.specs.resources import Page

MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
FIELDS = list(query.RiskRow.model_fields)

router = make_router("/v1/jobs/{id}/distributions", "distributions")


@router.post("", response_model=query.Items)
async def query_distributions(caller: Calling, job_id: PathId, request: query.Query) -> Response:
    await caller.read(lambda session: caller.find_ready(session, Job, job_id))
    return await caller.pool.respond("distributions", job_id, request)


@router.get(
    "",
    response_model=Page[query.RiskRow],
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
def read_the_risk_table(
    caller: Calling,
    job_id: PathId,
    cursor: Annotated[int, Parameter(ge=0, lt=2**31)] = 0,
    limit: Annotated[int, Parameter(ge=1, le=10_000)] = 100,
    format: Literal["json", "csv", "parquet"] = "json",
) -> Any:
    """Every pair of a tabular job, or initial states of another. CSV and Parquet hold the whole table."""
    rows = select(*(getattr(RiskRow, name) for name in FIELDS)).where(RiskRow.job_id == job_id)
    rows = rows.order_by(RiskRow.position)
    with caller.backend.database.reading() as session:
        caller.find_ready(session, Job, job_id)
        page = rows.where(RiskRow.position >= cursor).limit(limit + 1) if format == "json" else rows
        items = [
            {**row, "state": json.loads(row["state"]), "action": json.loads(row["action"])}
            for row in session.execute(page).mappings()
        ]
    if format == "json":
        return {"items": items[:limit], "next_cursor": str(cursor + limit) if len(items) > limit else None}
    headers = {"Content-Disposition": f'attachment; filename="{job_id}.{format}"'}
    return Response(_export(items, format), media_type=MEDIA_TYPES[format], headers=headers)


def _export(items: list[dict[str, Any]], format: str) -> bytes:
    columns: dict[str, list[Any]] = {}
    for name in FIELDS:
        values = [item[name] for item in items]
        if isinstance(values[0], list):
            columns |= {f"{name}_{place}": list(part) for place, part in enumerate(zip(*values, strict=True))}
        else:
            columns[name] = values
    frame, file = pl.DataFrame(columns, strict=False), io.BytesIO()
    if format == "parquet":
        frame.write_parquet(file)
    else:
        # A spreadsheet would run text that starts like this as a formula.
        frame.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")).write_csv(file)
    return file.getvalue()
