import hashlib

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

import fde
from app import keys
from app.database import Database
from app.tables import ApiKey
from tests import logs
from tests.browser import chromium, watched_page
from tests.logs import UNIFORM

MARKUP = "<img src=x onerror=alert(1)>"
CLOSER = "</script><b>go"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, server):
    with watched_page(browser, f"http://127.0.0.1:{server.port}") as opened:
        yield opened


def legend(page, kind="density"):
    return page.locator(f"#plot-{kind} .legendtext")


def mean(page):
    return page.get_by_role("row", name="Mean").first.locator("td.figure")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill(page, values):
    for label, value in values.items():
        page.get_by_label(label, exact=True).fill(value)


def test_an_example_runs_in_one_click_and_can_be_explored(page):
    response = page.goto("/")
    assert "default-src 'none'; script-src 'self';" in response.headers["content-security-policy"]
    press(page, "Run Machine maintenance")
    for kind in ("density", "cdf", "cvar"):
        expect(legend(page, kind)).to_have_text([f"service if state ≥ {wear}, else run" for wear in (3, 4)])
    expect(mean(page)).to_have_text(["12,411", "13,116"])
    expect(page.locator("#risk")).to_contain_text("95% confidence interval")
    expect(page.locator("#verdicts .badge")).to_have_text(["sound", "sound"])

    fill(page, {"State": "3"})
    page.get_by_label("First action").select_option(label="run")
    press(page, "Show")
    expect(mean(page).last).to_have_text("10,308")
    fill(page, {"State": "9"})
    press(page, "Show")
    expect(mean(page)).to_have_text(["no estimate"] * 2)
    expect(legend(page)).to_have_count(0)

    press(page, "Measure")
    expect(page.get_by_text("mean over pairs")).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_from_an_upload_to_a_report_with_markup_as_text(page, browser, tmp_path):
    column = f"<i>{MARKUP}"
    content = (
        f"{column},action,reward,terminated\n"
        + f"{MARKUP},{CLOSER},1,1\n{MARKUP},{CLOSER},3,1\n{MARKUP},stay,0,1\n" * 20
    )
    page.goto("/#/new")
    page.get_by_label("Upload a log").set_input_files(
        {"name": f"{MARKUP}.csv", "mimeType": "text/csv", "buffer": content.encode()}
    )
    expect(page.get_by_role("alert")).to_contain_text(column)
    fill(page, {"State": column})
    press(page, "Read again")

    page.get_by_label("Test").select_option(label="equals")
    fill(page, {"Value": MARKUP})
    page.get_by_label("Then take").select_option(label=CLOSER)
    press(page, "Preview its choices")
    expect(page.get_by_text("agrees with the log in 67%")).to_be_visible()
    expect(page.get_by_role("heading", name=f"{MARKUP}.csv")).to_be_visible()
    expect(page.locator("main img, main i")).to_have_count(0)
    press(page, "Evaluate")

    def check(shown):
        expect(legend(shown)).to_contain_text(f"{CLOSER} if <i><img src=x")
        expect(mean(shown)).to_have_text("2.000")
        expect(shown.locator("#recipes")).to_contain_text(f"{MARKUP}.csv")
        expect(shown.locator("#recipes")).to_contain_text(hashlib.sha256(content.encode()).hexdigest())
        expect(shown.locator("main img, main i, main b")).to_have_count(0)

    check(page)
    with page.expect_download() as download:
        press(page, "Download report")
    download.value.save_as(report := tmp_path / "report.html")
    with watched_page(browser, report.as_uri()) as offline:
        offline.goto(report.as_uri())
        check(offline)


def test_a_job_is_watched_and_cancelled_and_a_hybrid_is_labelled(page, api):
    model = {"kind": "neural", "steps": 10**7}
    endless = api.submit(api.dataset(logs.gaussian_walk(500)), UNIFORM, gamma=0.9, model=model)["id"]
    page.goto(f"/#/jobs/{endless}")
    expect(page.get_by_role("progressbar")).to_be_visible()
    press(page, "Cancel")
    expect(page.locator(".badge")).to_have_text("cancelled")

    chain, unknown = api.dataset(logs.geometric_chain()), {"kind": "constant", "action": 9}
    failed = api.submit(chain, unknown, gamma=0.5, wait=60)["id"]
    page.goto(f"/#/jobs/{failed}")
    expect(page.get_by_role("alert")).to_contain_text("cannot speak for this policy")

    api.evaluate(chain, unknown, gamma=0.5, on_unsupported="behavior")
    api.evaluate(chain, {"kind": "constant", "action": 0}, gamma=0.5)
    api.delete(f"/v1/datasets/{chain}")
    page.goto("/#/")
    for name in ("always 0", "always 9 (hybrid)"):
        page.get_by_label(f"Tick {name}", exact=True).first.check()
    press(page, "Overlay the ticked jobs")
    expect(legend(page)).to_have_text(["always 0", "always 9 (hybrid)"])


@pytest.fixture
def key(server):
    """Guards the shared server for one test, which is far quicker than starting another."""
    database = Database(f"sqlite:///{server.folder}/fde-data/fde.sqlite")
    with database.writing() as session:
        secret = keys.create(session, "pages")
    yield secret
    with database.writing() as session:
        session.execute(delete(ApiKey))


def test_the_pages_and_the_client_work_with_a_key(page, server, key, monkeypatch):
    page.goto("/")
    for given in ("wrong", key):
        expect(page.get_by_text("did not accept")).to_be_visible(visible=given == key)
        fill(page, {"API key": given})
        press(page, "Continue")
    press(page, "Run Shop inventory")
    expect(legend(page)).to_have_text(["action = 5 - stock", "action = 8 - stock"])
    expect(page.locator("#captions")).to_contain_text("Lower is better")
    with page.expect_download() as download:
        press(page, "Download report")
    assert "inventory.csv" in download.value.path().read_text()

    url = f"http://127.0.0.1:{server.port}"
    with pytest.raises(fde.FdeError, match="valid API key"):
        fde.Client(url, "wrong").methods()
    monkeypatch.setenv("FDE_API_KEY", key)
    assert len(list(fde.Client(url).jobs())) == 2
