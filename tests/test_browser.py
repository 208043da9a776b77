"""The pages in headless Chromium, at laptop and phone width."""

import shutil

import pytest
from toy_analysis import HOSTILE, REGIONS, train, write_analysis

from sigsift.workflow.comparison import compare

pytestmark = pytest.mark.slow

FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
# The share of each picture's pixels that aren't white.
INK = """images => images.map(image => {
    const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    pen.drawImage(image, 0, 0);
    const values = pen.getImageData(0, 0, image.naturalWidth, image.naturalHeight).data;
    return values.filter((value, at) => at % 4 == 1 && value < 200).length / (values.length / 4);
})"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield (opened := driver.chromium.launch(executable_path=path, args=FLAGS))
        opened.close()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    tables = REGIONS + '[systematics."<script>"]\nup = { factor = 1.1 }'
    analysis = write_analysis(folder, tables, hostile=True)
    runs = [train(analysis, folder / name, drawn=not n, seed=n) for n, name in enumerate(HOSTILE)]
    compare([run.path for run in runs], resamples=100, page=folder / "compare.html")
    # Alone, without the figures' folder.
    shutil.copy(runs[0].path / "report.html", folder)
    return folder


@pytest.mark.parametrize("width", [1366, 375])
@pytest.mark.parametrize(("name", "figures"), [("report.html", 14), ("compare.html", 2)])
def test_a_page_is_whole_quiet_and_offline(browser, folder, name, figures, width):
    page, complaints, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (folder / name).as_uri())

    inks = page.eval_on_selector_all("figure img", INK)
    assert len(inks) == figures and min(inks) > 0.01
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script").count() == 0
    assert all(text in page.inner_text("table") for text in HOSTILE)
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [address]
