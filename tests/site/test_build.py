"""The generators, and what makes the site's build fail."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

from academy.course import load_course
from academy.errors import AcademyError
from academy.simulator import lowering, runtime
from tests.site.documents import ROOT, code_spans

pytestmark = pytest.mark.usefixtures("generators")


def write_notebook(path, *code):
    from nbformat import v4, write

    cells = [v4.new_markdown_cell("# A title\n\nSome words."), *map(v4.new_code_cell, code)]
    write(v4.new_notebook(cells=cells), path)


@pytest.mark.slow
def test_a_failing_cell_fails_the_build(small_course, tmp_path, caplog):
    from mkdocs.commands.build import build
    from mkdocs.config import load_config
    from mkdocs.exceptions import Abort

    write_notebook(small_course.exercises[0].notebook, "assert 1 > 2, 'the claim is false'")
    with pytest.raises(Abort):
        build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path / "site")))
    assert "01-add-one/lesson.ipynb fails" in caplog.text
    assert "AssertionError: the claim is false" in caplog.text


@pytest.mark.slow
def test_a_lesson_runs_away_from_everybodys_files_and_its_output_stays_text(home):
    from generators.embedding import embed_all
    from generators.notebooks import as_markdown

    write_notebook(
        home / "lesson.ipynb",
        "import academy\nacademy.task('first-kernel')",
        "open('left-behind', 'w').close()\nprint('<b' + '>')",
    )
    page = embed_all(as_markdown(home / "lesson.ipynb"))
    assert "first_kernel.cu" in page
    assert "&lt;b&gt;" in page
    assert [path.name for path in home.iterdir()] == ["lesson.ipynb"]


def test_lessons_join_the_course_map_as_their_notebooks_appear(small_course):
    from generators import course_map, lessons

    small_course.exercise("sum-rows").notebook.touch()
    small_course.modules[0].primer.touch()
    page = course_map.tables(small_course, lessons.find(small_course))
    assert "(01-basics/primer.md)" in page
    assert "(02-more/sum-rows.md)" in page
    assert "add-one.md" not in page
    assert "`side-trip` · 5 min · elective" in page
    assert "tile[row]" not in page


def test_colab_is_linked_only_with_an_address():
    from generators.lessons import Lesson, Repository, header

    [module, *_] = load_course().modules
    lesson = Lesson(module, module.exercises[0])
    assert "colab" not in header(lesson, [], Repository.at("", "main")).lower()
    repository = Repository.at("https://github.com/OWNER/NAME.git", "trunk")
    notebook = lesson.notebook.relative_to(ROOT.resolve())
    assert f"/github/OWNER/NAME/blob/trunk/{notebook})" in header(lesson, [], repository)
    with pytest.raises(AcademyError, match="ACADEMY_REPOSITORY"):
        Repository.at("OWNER/NAME", "main")


def test_everything_simulated_is_listed():
    from generators.reference import GENERATORS

    assert set(code_spans(GENERATORS["instructions"]())) == lowering.RULES.keys() - {"service"}
    calls = {name for name in runtime.CALLS if not name.startswith("__")}
    assert set(code_spans(GENERATORS["runtime-calls"]())) == calls


def test_the_comparison_counts_what_was_recorded(tmp_path, monkeypatch):
    from generators import evidence

    silent = dict.fromkeys(["memcheck", "racecheck", "initcheck", "synccheck"], "silent")
    seen = {
        "race/found": ("same output", silent | {"racecheck": "error"}),
        "race/missed": ("different output", silent),
        "timeout/endless": ("hangs", dict.fromkeys(silent, "not run")),
    }
    record = dict.fromkeys(["card", "driver", "nvcc", "sanitizer"], "?")
    record["programs"] = {n: {"plain": p, "fault": f, "twin": silent} for n, (p, f) in seen.items()}
    (tmp_path / "sanitizer.json").write_text(json.dumps(record))
    for name in seen:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.cu").write_text("// Oops.\n")
    monkeypatch.setattr(evidence, "FAULTS", tmp_path)

    summary = evidence.GENERATORS["faults-summary"]()
    assert "other 2, at least one tool reports 1, and none reports the remaining 1" in summary
    row = "| `found`<br>Oops. | **race** | – | **error** | – | – | same output |"
    assert row in evidence.GENERATORS["faults"]()
    (tmp_path / "race/new.cu").touch()
    assert "| `new`<br> | **race** | not recorded |" in evidence.GENERATORS["faults"]()
    assert "all 4 faults" in evidence.GENERATORS["faults-summary"]()
    assert "On the card, 3 were run" in evidence.GENERATORS["faults-summary"]()


def test_a_formula_becomes_a_picture_or_fails():
    from generators.formulas import typeset

    page = typeset(r'<span class="arithmatex">\(a &lt; \frac{b}{2}\)</span> \(text\)')
    assert r'aria-label="a &lt; \frac{b}{2}"' in page
    assert page.endswith("</svg>\n</span> \\(text\\)")
    with pytest.raises(AcademyError, match="nonsense"):
        typeset(r'<div class="arithmatex">\[\nonsense\]</div>')


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_serve_shows_the_site():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    # The recipe's words follow RUN, so a function is the way to add an option after them.
    run = f'RUN=run() {{ {shlex.quote(sys.executable)} -m "$$@" -a {address}; }}; run'
    environment = os.environ | {"ACADEMY_SITE_LESSONS": "hello-gpu"}
    with subprocess.Popen(
        ["make", "serve", "SETUP=true", run],
        cwd=ROOT,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as server:
        try:
            assert any("Serving on" in line for line in server.stderr)
            with build_opener(ProxyHandler({})).open(f"http://{address}/") as reply:
                assert b"error[race]" in reply.read()
        finally:
            os.killpg(server.pid, signal.SIGINT)
