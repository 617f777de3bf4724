"""The OpenAPI document, checked against the running manager by schemathesis."""

import subprocess
import sys
from pathlib import Path

from deskgate import actions

# A schema cannot say that a point lies on this screen, or that a key name exists.
CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "403", "404", "409", "422"]

[checks.negative_data_rejection]
expected-statuses = ["400", "403", "404", "405", "409", "422"]

[[operations]]
include-path-regex = "^/v1/sessions/"
parameters = {{ "path.id" = "{session}" }}

[[operations]]
include-path-regex = "^/v1/approvals/"
parameters = {{ "path.id" = "{approval}", "query.wait" = 0 }}

[[operations]]
include-path-regex = "^/v1/jobs/"
parameters = {{ "query.wait" = 0 }}
"""


def test_the_manager_answers_as_its_document_says(demo, workbench, tmp_path):
    workbench.act(actions.key("a"), review=True)
    rejected = demo.decide_next(approve=False)
    # While it is held, no generated text reaches the guest's shell and no generated wait runs.
    assert workbench.act(actions.key("a"), review=True).approval
    (tmp_path / "schemathesis.toml").write_text(
        CONFIG.format(session=workbench.id, approval=rejected.id)
    )

    def check(role, *selection):
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{demo.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {demo.tokens[role]}"),
            *(
                "--checks=all",
                "--phases=coverage,fuzzing",
                "--max-examples=15",
                "--seed=1",
                "--request-timeout=180",
                *selection,
            ),
        ]
        run = subprocess.run(
            command,
            cwd=tmp_path,
            env=demo.environment(),
            capture_output=True,
            text=True,
            check=False,
        )
        assert run.returncode == 0, run.stdout + run.stderr

    # A WebSocket is past what it can test.
    apart = "streams_.*|takeover_take|sessions_(start|freeze|end)|.*_claim"
    # These take a model's arguments as meant, such as a number in quotes.
    lenient = "desktop_act|approvals_ask"
    check("operator", f"--exclude-operation-id-regex=^({apart}|{lenient})$")
    only_lenient = f"--include-operation-id-regex=^({lenient})$"
    check("operator", only_lenient, "--exclude-checks=negative_data_rejection")
    # Alone, so that they cannot learn a profile's name from a listing and fill the host with VMs.
    check("operator", "--include-operation-id-regex=^sessions_start$|_claim$")
    check("reviewer", "--include-path-regex=/(decision|file|freeze|resume)$")
    check("admin", "--include-path-regex=/(legal-hold|takeover)$")
    check("operator", "--include-method=DELETE")
    assert workbench.info().state == "ended"
