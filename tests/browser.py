"""A real Chromium, which fails a test on any script error, refused resource or request to elsewhere."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.service import program

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
PATIENCE = 120_000


@contextmanager
def chromium():
    executable = program("chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, url):
    with browser.new_context(base_url=url, viewport={"width": 1200, "height": 900}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE)

        def note_message(message):
            # Chromium logs every refusal by the API too, and the pages show those.
            if message.type == "error" and "status of 4" not in message.text:
                faults.append(message.text)

        def note_request(request):
            if not request.url.removeprefix("blob:").startswith((url, "data:")):
                faults.append(request.url)

        page.on("console", note_message)
        page.on("pageerror", faults.append)
        page.on("request", note_request)
        yield page
        assert faults == []
