import pytest

from tests.site.documents import ROOT


@pytest.fixture
def generators(monkeypatch):
    """Makes the site's generators importable, as MkDocs does for its hooks."""
    pytest.importorskip("material", reason="needs the site's packages")
    monkeypatch.syspath_prepend(ROOT / "site")
