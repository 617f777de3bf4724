"""One demo manager, with its ERP, for all tests. `make test` builds the programs and the images."""

import json
import subprocess

import pytest
from world import DESKGATE, World


@pytest.fixture(scope="session")
def world():
    with subprocess.Popen([DESKGATE, "demo", "--serve", "--json"], stdout=subprocess.PIPE) as demo:
        try:
            yield World(json.loads(demo.stdout.readline()))
        finally:
            demo.terminate()


@pytest.fixture
def workbench(world):
    with world.operator.session("workbench") as desktop:
        yield desktop
