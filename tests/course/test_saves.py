import pytest

from academy.course.saves import SaveWatcher


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "kernel.cu"
    path.write_text("old")
    return path


def polls(watcher):
    return [watcher.poll() for _ in range(3)]


def test_a_save_is_reported_once_it_has_settled(path):
    watcher = SaveWatcher([path])
    assert polls(watcher) == [[], [], []]
    path.write_text("")
    assert watcher.poll() == []
    path.write_text("the whole file")
    assert polls(watcher) == [[], [path], []]


def test_saving_by_renaming_works_time_after_time(path):
    watcher = SaveWatcher([path])
    for text in ("first", "second"):
        path.rename(path.with_suffix(".cu~"))
        assert polls(watcher) == [[], [], []]
        path.with_suffix(".swp").write_text(text)
        path.with_suffix(".swp").rename(path)
        assert polls(watcher) == [[], [path], []]
