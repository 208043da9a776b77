"""The pages in headless Chromium, at laptop and phone width."""

import shutil

import pytest
from fit_four_leptons import three_channels
from toy_analysis import HOSTILE, REGIONS, train, write_analysis
from tth_files import TRUE_FACTORS
from tth_files import write_analysis as write_tth

import sigsift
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


def opened(browser, path, width):
    """Return the page, once it has shown itself whole, quiet and offline."""
    page, complaints, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := path.as_uri())

    assert min(page.eval_on_selector_all("figure img", INK)) > 0.01
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script").count() == 0
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [address]
    for link in page.eval_on_selector_all("nav a", "links => links.map(link => link.hash)"):
        assert page.locator(f'[id="{link[1:]}"]').count() == 1
    return page


@pytest.mark.parametrize("width", [1366, 375])
@pytest.mark.parametrize(("name", "figures"), [("report.html", 14), ("compare.html", 2)])
def test_a_page_is_whole_quiet_and_offline(browser, folder, name, figures, width):
    page = opened(browser, folder / name, width)
    assert page.locator("figure img").count() == figures
    assert all(text in page.inner_text("table") for text in HOSTILE)


def assert_leads_with_the_observed_result(page):
    assert "Observed: a strength of" in page.locator(".headline").inner_text()
    assert page.locator("figure").first.bounding_box()["y"] < 800


def test_the_report_of_the_four_leptons(browser, real_data, tmp_path):
    sigsift.fit(three_channels(real_data / "cms-2012", tmp_path), tmp_path / "fit", unblind=True)
    assert_leads_with_the_observed_result(opened(browser, tmp_path / "fit" / "report.html", 1366))


def test_tth_recovers_its_signal_and_has_a_usable_report(browser, real_data, tmp_path):
    analysis = write_tth(real_data / "search", tmp_path)
    assert len(analysis.read_text().splitlines()) < 100
    run = sigsift.train(analysis, tmp_path / "run", unblind=True, progress=False)
    observed = run.metrics.fit["signal"]["observed"]
    assert sum(name.startswith("alpha_") for name in observed["pulls"]) >= 190
    low, high = observed["mu_interval"]
    assert abs(observed["mu"] - TRUE_FACTORS["tth"]) < high - low < TRUE_FACTORS["tth"]
    assert_leads_with_the_observed_result(opened(browser, run.path / "report.html", 1366))
