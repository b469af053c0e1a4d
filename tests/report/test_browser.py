"""Reports as a browser shows them."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
)
OVERFLOWING = """[document.documentElement, ...document.querySelectorAll('.table, pre, td')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture(scope="module")
def report(found, tmp_path_factory):
    return found.report(tmp_path_factory.mktemp("report") / "lines.html")


@pytest.mark.parametrize("width", [360, 1280])
def test_a_report_stands_alone_fits_the_screen_and_shows_markup_as_text(browser, report, hostile, width):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report.as_uri())

    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert complaints == []  # such as a style that the page's own policy refuses
    assert page.evaluate(OVERFLOWING) == []
    assert page.locator(".verdict").bounding_box()["y"] < 300

    assert page.inner_text(".subject") == "<script>document.title='run'</script>"
    assert hostile.name in page.inner_text("main")
    assert page.locator("script").count() == 0 and page.title() != "run"
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth && image.width)")
    assert len(drawn) == page.locator("figcaption").count() == 8
    assert min(drawn) > 320
