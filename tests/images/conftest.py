import subprocess

import pytest
from harness.wine import WINDOWS_PROGRAMS, Helper, running


@pytest.fixture(scope="package")
def wine(tmp_path_factory):
    with running(tmp_path_factory.mktemp("wine")) as wine:
        yield wine


@pytest.fixture(scope="package")
def helper(wine):
    command = [WINDOWS_PROGRAMS / "deskgate-helper.exe", "--stdio", "--home", f"Z:{wine.folder}"]
    with wine.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Helper(process)
