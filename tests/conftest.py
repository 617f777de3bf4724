import os
import tempfile
from pathlib import Path

import pytest
from harness import PROFILE, Demo, make_certificate, services


@pytest.fixture(scope="session")
def demo():
    """One demo manager, with its ERP, serves all tests."""
    with Demo.start() as started:
        yield started


@pytest.fixture
def workbench(demo):
    with demo.operator.session("workbench") as desktop:
        yield desktop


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
