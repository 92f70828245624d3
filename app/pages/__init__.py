"""The pages at /. They hold no data themselves: their scripts call the API, with a key if it needs one."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles

from app.routes import views
from fde.results import report

HERE = Path(__file__).parent
# A wheel carries examples/ under a name that no other package will claim.
EXAMPLES = next(filter(Path.is_dir, (HERE.parents[1] / name for name in ("fde_examples", "examples"))))
HEADERS = {
    # Plotly styles its own elements inline, and saves pictures through blobs.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def mount(app: FastAPI) -> None:
    app.include_router(views.router)
    page = (HERE / "index.html").read_text(encoding="utf-8").replace("<!-- result -->", report.empty_layout())

    @app.get("/", include_in_schema=False)
    async def read_the_page() -> HTMLResponse:
        return HTMLResponse(page, headers=HEADERS)

    @app.get("/plotly.min.js", include_in_schema=False)
    async def read_plotly() -> FileResponse:
        return FileResponse(report.plotly_script(), headers={"Cache-Control": "max-age=86400"})

    for path, folder in {"/static": HERE / "static", "/assets": report.ASSETS, "/examples": EXAMPLES}.items():
        app.mount(path, StaticFiles(directory=folder))
