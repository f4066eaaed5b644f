"""Fixtures for tests that open the report in headless Chromium."""

import shutil

import pytest

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# What is wrong with the page that is showing.
FAULTS = """() => {
    const page = [...document.querySelectorAll(".page")].filter(p => p.checkVisibility());
    if (page.length != 1) return [`${page.length} pages show`];
    const faults = [];
    for (const fold of page[0].querySelectorAll("details")) fold.open = true;
    for (const box of page[0].querySelectorAll(".more input")) box.checked = true;
    for (const box of page[0].querySelectorAll(".scroll, .card")) {
        const name = box.closest(".card").innerText.slice(0, 40);
        if (box.scrollWidth > box.clientWidth + 1) faults.push(`${name} is cut off`);
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push("it scrolls sideways");
    for (const plot of page[0].querySelectorAll(".plot")) {
        const boxes = [...plot.querySelectorAll("text")].map(t => t.getBoundingClientRect());
        const meet = (a, b) => a != b && a.left < b.right && b.left < a.right
            && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
        const drawn = [...plot.querySelectorAll("path")].some(p => p.getBBox().width > 0);
        if (!drawn || boxes.length < 3) faults.push(`${plot.ariaLabel} is empty`);
        if (boxes.some(a => boxes.some(b => meet(a, b)))) faults.push(`${plot.ariaLabel} overlaps`);
        if (boxes.some(b => b.height < 11 || b.left < 0)) faults.push(`${plot.ariaLabel} is cut`);
    }
    if ([...page[0].querySelectorAll("img")].some(i => !i.naturalWidth)) faults.push("bad image");
    return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture(scope="module")
def window(browser):
    """A blank tab keeps it open, since a new window costs twice as much as a new tab."""
    context = browser.new_context()
    context.new_page()
    return context


@pytest.fixture
def show(window, tmp_path):
    """Opens a report. Any console message, script error or request fails the test."""
    from gramline.reports.page.html import render

    path, events, pages = tmp_path / "report.html", [], []

    def show(
        tables, title="News", corpus_text=True, viewport=None, color_scheme="light", **options
    ):
        path.write_text(render(tables, title=title, corpus_text=corpus_text), "utf-8")
        page = window.browser.new_page(**options) if options else window.new_page()
        page.set_viewport_size(viewport or {"width": 1280, "height": 720})
        page.emulate_media(color_scheme=color_scheme)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: events.append(happening))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert not events


def visit_all(page):
    for link in page.eval_on_selector_all("nav a", "links => links.map(a => a.hash)"):
        page.evaluate("link => { location.hash = link }", link)
        yield link[1:]
