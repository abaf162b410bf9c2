import pytest


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test is a new user in an empty folder, whose name has a space."""
    folder = tmp_path / "my bench"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("BENCHBOOK_LOCK", str(tmp_path / "lock"))
    # Peaks are kept for later runs, and those taken beside other tests would be too low.
    monkeypatch.setenv("BENCHBOOK_PEAKS", "off")
    monkeypatch.delenv("BENCHBOOK_ORIGIN", raising=False)
    return folder
