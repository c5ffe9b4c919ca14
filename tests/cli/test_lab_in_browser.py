import os
import re
import shutil
import subprocess
import sys

import pytest

CHROMIUM = shutil.which("chromium")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium")]


@pytest.fixture
def lab_address(tmp_path):
    """Starts `academy lab first-kernel`, and gives the address that it tells the user to open."""
    pytest.importorskip("jupyterlab")
    command = [sys.executable, "-m", "academy", "lab", "--workspace", tmp_path / "my work"]
    command += ["first-kernel", "--", "--no-browser", "--ip=127.0.0.1"]
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    environment = {**os.environ, "HOME": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            matches = (re.search(r"http://127\.0\.0\.1:\S+", line) for line in server.stderr)
            yield next(match[0] for match in matches if match)
        finally:
            server.terminate()
            server.communicate()


def test_the_lessons_cu_file_is_one_click_away(lab_address):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(60_000)
        page.goto(lab_address)
        page.locator(".jp-DirListing-item", has_text="first_kernel.cu").dblclick()
        editor = page.locator(".jp-FileEditor")
        playwright.expect(editor).to_contain_text("__global__", timeout=60_000)
