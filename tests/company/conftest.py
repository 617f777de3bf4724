import os
import tempfile
from pathlib import Path

import pytest
import services
from hosts import PROFILE, make_certificate


@pytest.fixture
def site(monkeypatch):
    """A folder that QEMU's user can enter, with a certificate and a profile."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chmod(folder, 0o755)
        make_certificate(folder)
        monkeypatch.setenv("DESKGATE_CA_FILE", str(folder / "ca.pem"))
        (folder / "profiles").mkdir()
        (folder / "profiles/test.toml").write_text(PROFILE)
        yield folder


@pytest.fixture(scope="module")
def postgres():
    with services.postgres() as server:
        yield server


@pytest.fixture(scope="module")
def seaweed():
    with services.seaweed() as server:
        yield server
