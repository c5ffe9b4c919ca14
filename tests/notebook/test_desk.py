import pytest

from academy.errors import AcademyError
from academy.notebook.desk import WORKSPACE_VARIABLE, open_desk


def files_under(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_an_empty_folder_gets_only_the_notebooks_own_stub(small_course, home):
    answer = open_desk("sum-rows").answer()
    assert list(home.rglob("*.cu")) == [answer]
    assert answer.read_bytes() == small_course.exercise("sum-rows").stub.read_bytes()


@pytest.mark.parametrize("folder", [".", "01-basics", "01-basics/01-add-one"])
def test_a_notebook_finds_the_workspace_that_it_lies_in(small_workspace, monkeypatch, folder):
    monkeypatch.chdir(small_workspace.root / folder)
    assert open_desk("sum-rows").workspace.root == small_workspace.root


@pytest.mark.parametrize("folder", [".", "01-basics", "01-basics/01-add-one"])
def test_nothing_is_written_among_the_shipped_lessons(small_content, monkeypatch, folder):
    lessons = small_content / "lessons"
    before = files_under(lessons)
    monkeypatch.chdir(lessons / folder)
    desk = open_desk("add-one")
    desk.workspace.save(desk.exercise, b"// mine\n")
    assert desk.workspace.root == small_content / "workspace"
    assert files_under(lessons) == before
    assert "TODO" in desk.exercise.stub.read_text()


def test_the_variable_overrides_the_search(small_workspace, tmp_path, monkeypatch):
    monkeypatch.setenv(WORKSPACE_VARIABLE, str(tmp_path / "other"))
    assert open_desk("add-one").answer().is_relative_to(tmp_path / "other")


@pytest.mark.parametrize(("name", "says"), [("add_one", "Did you mean 'add-one'"), (7, "a string")])
def test_a_wrong_name_is_explained_and_creates_nothing(small_course, home, name, says):
    with pytest.raises(AcademyError, match=says):
        open_desk(name)
    assert not list(home.iterdir())
