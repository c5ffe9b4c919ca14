"""The built site in Chromium: with one lesson for `make test`, and whole for `make test-full`."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urldefrag

import pytest

from academy.course import load_course
from tests.site.documents import ROOT

CHROMIUM = shutil.which("chromium")
LESSON = "sgemm-tiled"
PHONE = {"width": 390, "height": 800}

pytestmark = pytest.mark.skipif(
    not (CHROMIUM and shutil.which("make")), reason="needs chromium and make"
)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        """Hundreds of lines would bury a failure's message."""


def files_that_must_not_change():
    folders = (ROOT / "lessons", ROOT / "workspace")
    return {path: path.stat().st_mtime for folder in folders for path in folder.rglob("*")}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(LESSON, marks=pytest.mark.slow),
        pytest.param("", marks=pytest.mark.full, id="whole"),
    ],
)
def site(request, tmp_path_factory):
    """Served from a subfolder, as on GitHub Pages."""
    pytest.importorskip("material", reason="needs the site's packages")
    folder, before = tmp_path_factory.mktemp("served") / "academy", files_that_must_not_change()
    # The recipe's words follow RUN, so a function is the way to add an option after them.
    python, output = shlex.quote(sys.executable), shlex.quote(str(folder))
    run = f'RUN=run() {{ {python} -m "$$@" --site-dir {output}; }}; run'
    environment = os.environ | {"ACADEMY_SITE_LESSONS": request.param, "ACADEMY_REPOSITORY": ""}
    subprocess.run(["make", "site", "SETUP=true", run], cwd=ROOT, env=environment, check=True)
    handler = functools.partial(QuietHandler, directory=folder.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(
            address=f"http://127.0.0.1:{server.server_port}/academy/",
            folder=folder,
            exercises=load_course().select(request.param.split()),
            changed=before.items() ^ files_that_must_not_change().items(),
        )
        server.shutdown()


@pytest.fixture
def page(site):
    """A test with this page fails on a console error, a failed request or one to another host."""
    playwright = pytest.importorskip("playwright.sync_api")
    problems = []

    def refuse(route):
        problems.append(f"outside request: {route.request.url}")
        route.abort()

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(60_000)
        page.context.route(lambda url: not url.startswith(site.address), refuse)
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("response", lambda reply: reply.status >= 400 and problems.append(reply.url))
        yield page
    assert problems == []


def figures_drawn(page):
    """For each figure, whether it takes up room and has something in it."""
    return page.locator("article :is(svg.academy-figure, img)").evaluate_all(
        """all => all.map(e => e.getBoundingClientRect().height > 50
            && (e.naturalWidth ?? e.getBBox().width) > 50)"""
    )


def test_a_reader_searches_and_follows_a_lesson(site, page):
    page.goto(site.address)
    assert "error[race]" in page.locator(".hero .terminal").inner_text()
    assert figures_drawn(page) == [True] * 4

    page.get_by_role("textbox", name="Search").press_sequentially("leaderboard")
    page.locator(f".md-search-result__link[href*='/{LESSON}/']").first.click()
    page.wait_for_url(f"**/{LESSON}/**")
    assert load_course().exercise(LESSON).title in page.locator("article h1").inner_text()
    drawn = figures_drawn(page)
    assert len(drawn) >= 3
    assert all(drawn)

    solution = page.locator("details", has_text=f"The reference solution to {LESSON}")
    assert not solution.locator("pre").is_visible()
    solution.locator("summary").click()
    assert "__syncthreads" in solution.locator("pre").inner_text()


def test_figures_follow_the_theme(site, page):
    ink = "getComputedStyle(document.querySelector('.academy-figure')).color"
    page.goto(site.address)
    in_light = page.evaluate(ink)
    page.get_by_title("Switch to dark").click()
    page.wait_for_function(f"{ink} != '{in_light}'")


def test_every_page_is_whole_fits_a_phone_and_has_no_broken_link(site, page):
    page.set_viewport_size(PHONE)
    anchors, links = {}, set()
    for file in site.folder.rglob("index.html"):
        address = site.address + str(file.relative_to(site.folder)).removesuffix("index.html")
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], address
        assert all(figures_drawn(page)), address
        for leftover in ("<!-- generate", "data-embed", str(ROOT), f"{Path.home()}/.cache"):
            assert leftover not in page.locator("article").inner_html(), address
        anchors[address] = page.locator("[id]").evaluate_all("all => all.map(e => e.id)")
        links |= set(page.locator("a[href]").evaluate_all("all => all.map(e => e.href)"))

    for exercise in site.exercises:
        assert f"{site.address}course/{exercise.module}/{exercise.name}/" in anchors
    for link in links:
        address, anchor = urldefrag(link)
        if address in anchors:
            assert not anchor or anchor in anchors[address], link
        elif address.startswith(site.address):
            assert (site.folder / address.removeprefix(site.address)).is_file(), link
        else:
            assert address.startswith("https://"), link
            assert "colab" not in address


def test_the_build_leaves_the_lessons_and_the_workspace_alone(site):
    assert site.changed == set()


def test_a_search_gives_no_solution_away(site):
    index = (site.folder / "search" / "search_index.json").read_text(encoding="utf-8")
    assert "rank_together" in index
    assert "The reference solution to" not in index
