"""The page of `write_html`, opened from a local file in headless Chromium."""

import io
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import gridscan
from gridscan._html import page as page_module

pytestmark = pytest.mark.slow

TIMEOUT_MS = 60_000  # WebGL runs in software
MARKUP = "</script><script>window.injected = 1</script><!--<img src=x> $data &amp;"
GROUPS = np.repeat([MARKUP, "b", "c"], [50, 40, 30])
CENTERS = np.repeat([[0, 0, 0], [10, 2, 3], [4, 10, 6]], [50, 40, 30], axis=0)
FRAME = pd.DataFrame(np.random.default_rng(0).normal(CENTERS, 0.2), columns=["<b>x</b>", "y", "z"])
TIMES = np.datetime64("2020-01-01T12:00") + CENTERS[:, 2] * np.timedelta64(1, "h")
RESULT = gridscan.cluster(FRAME, 2, groups=GROUPS, time=TIMES, eps_time="1h")


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if executable is None:
        report = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        report("the browser tests need chromium or google-chrome on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=["--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def open_page(browser, tmp_path):
    """Open the page of a result. The test fails on a request, script error or policy violation."""
    path, requests, errors = tmp_path / "page.html", [], []
    page = browser.new_page(viewport={"width": 900, "height": 500}, offline=True)
    page.set_default_timeout(TIMEOUT_MS)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_page(result, **options):
        result.write_html(path, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("#plot[data-ready]")
        return page

    yield open_page
    page.close()
    requests = [url for url in requests if not url.startswith(("blob:", "data:"))]  # in memory
    assert (requests, errors) == ([path.as_uri()], [])


def locate_clusters(page, result):
    """The median pixel of each cluster's color in the plot, or NaN if it is not drawn."""
    screenshot = page.screenshot(clip=page.locator("#plot").bounding_box())
    pixels = np.asarray(Image.open(io.BytesIO(screenshot)).convert("RGB"), int)
    matches = [np.argwhere(abs(pixels - rgb).max(axis=2) < 12) for rgb in result.colours()[:-1]]
    return np.array(
        [np.median(match, axis=0)[::-1] if len(match) else [np.nan] * 2 for match in matches]
    )


def hover_cluster(page, position, label):
    """Move to `position`, wait for the tooltip of `label`, and return its fields."""
    page.mouse.move(*position - 1)
    page.wait_for_timeout(100)  # plotly.js throttles hover events
    page.mouse.move(*position)
    expect(page.locator("#tooltip caption")).to_have_text(f"Cluster {label}", timeout=TIMEOUT_MS)
    expect(page.locator("#tooltip")).to_be_visible()
    names, texts = (page.locator(f"#tooltip {tag}").all_text_contents() for tag in ("th", "td"))
    return dict(zip(names, texts, strict=True))


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def test_plane_draws_hovers_pans_and_zooms(open_page):
    page = open_page(RESULT, columns=(0, 1))
    positions = locate_clusters(page, RESULT)
    offsets = positions[1:] - positions[0]
    assert offsets / offsets[0, 0] * 10 == pytest.approx(np.array([[10, -2], [4, -10]]), abs=0.3)
    for label, (group, size) in enumerate([(MARKUP, "50"), ("b", "40"), ("c", "30")]):
        fields = hover_cluster(page, positions[label], label)
        assert (fields["group"], fields["size"]) == (group, size)

    assert page.locator(".xtitle").text_content() == "<b>x</b>"
    assert MARKUP in page.locator("#largest button").first.text_content()
    assert page.evaluate("window.injected") is None

    drag_mouse(page, (300, 250), (330, 250))
    shifts = locate_clusters(page, RESULT) - positions
    assert shifts == pytest.approx(np.array([[30, 0]] * 3), abs=3)
    page.locator("#largest button").nth(1).click()
    page.mouse.move(0, 0)
    assert np.isnan(locate_clusters(page, RESULT)[:, 0]).tolist() == [True, False, True]


def test_three_axes_hover_and_rotate(open_page):
    page = open_page(RESULT, columns=(0, 1, "time"))
    positions = locate_clusters(page, RESULT)
    assert hover_cluster(page, positions[1], 1)["point"].endswith(", 2020-01-01 15:00:00")
    drag_mouse(page, (30, 60), (130, 60))
    page.mouse.move(0, 0)
    shifts = locate_clusters(page, RESULT) - positions
    # A translation would move all clusters in the same direction.
    assert shifts[:, 0].min() < -10 < 10 < shifts[:, 0].max()


@pytest.mark.parametrize("first_longitude", [4, 300])
def test_basemap_draws_points_and_attribution(open_page, monkeypatch, first_longitude):
    monkeypatch.setattr(page_module, "_BASEMAP_STYLE", "white-bg")  # which makes no request
    lon, lat = first_longitude + FRAME.iloc[:, 0] / 100, FRAME.y / 100
    result = gridscan.cluster_geo(lat=lat, lon=lon, eps_m=2000)
    page = open_page(result, basemap=True)
    positions = locate_clusters(page, result)
    offsets = positions[1:] - positions[0]
    assert offsets / offsets[0, 0] * 10 == pytest.approx(np.array([[10, -2], [4, -10]]), abs=0.3)
    assert hover_cluster(page, positions[1], 1)["size"] == "40"
    expect(page.get_by_text("OpenStreetMap contributors")).to_be_visible()


def test_coordinates_are_drawn_and_hover_and_title_stay_text(open_page):
    hover = pd.DataFrame({MARKUP: [f"{MARKUP} {row}" for row in range(120)], "source": GROUPS})
    page = open_page(RESULT, coordinates=-FRAME.iloc[:, :2], hover=hover, title=MARKUP)
    positions = locate_clusters(page, RESULT)
    offsets = positions[0] - positions[1:]
    assert offsets / offsets[0, 0] * 10 == pytest.approx(np.array([[10, -2], [4, -10]]), abs=0.3)
    fields = hover_cluster(page, positions[1], 1)
    row = int(fields["point"].split()[1])
    assert next(iter(fields.items())) == (MARKUP, f"{MARKUP} {row}")

    assert page.title() == page.locator("h1").text_content() == MARKUP
    representative = RESULT.summary()["representative"][1]
    assert page.locator("#largest .name").nth(1).text_content() == f"#1 b {MARKUP} {representative}"
    assert page.locator("img").count() == 0
    assert page.evaluate("window.injected") is None
