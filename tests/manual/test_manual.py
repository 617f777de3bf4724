"""The manual's commands run as written, and its links and messages are real."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELL_BLOCK = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands_of(page):
    return "".join(SHELL_BLOCK.findall((ROOT / page).read_text()))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"


def test_the_contents_list_every_page():
    contents = (ROOT / "docs/README.md").read_text()
    unlisted = [
        page.name for page in (ROOT / "docs").glob("*.md") if f"({page.name}" not in contents
    ]
    assert unlisted == ["README.md"]


def test_each_message_in_troubleshooting_is_one_that_a_program_prints():
    files = subprocess.check_output(
        ["git", "ls-files", "*.rs", "*.sh"], cwd=ROOT, text=True
    ).split()
    source = "".join((ROOT / file).read_text() for file in files if "tests/" not in file)
    page = (ROOT / "docs/troubleshooting.md").read_text()
    messages = [
        found.strip() for _, found in re.findall(r"^\| [^`|]*(`+)(.+?)\1", page, re.MULTILINE)
    ]
    assert len(messages) > 30 and [text for text in messages if text not in source] == []


@pytest.mark.full
def test_the_readmes_commands_post_a_receipt():
    """All but `make test`, which is running this. DECISION stands for the person at the console."""
    script = re.sub(r"^make test .*", "", commands_of("README.md"), flags=re.MULTILINE)
    environment = os.environ | {"DECISION": "approve"}
    said = subprocess.check_output(["bash", "-ec", script], cwd=ROOT, env=environment, text=True)
    assert "Posted as IN-1041" in said


@pytest.mark.full
def test_the_walkthrough_works_on_a_clean_machine_and_its_bundle_on_a_bare_one():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        (folder / "commands").write_text(commands_of("docs/walkthrough.md"))
        machine = [ROOT / "tests/manual/clean_machine.sh", ROOT / "target/packages", folder]
        subprocess.run(machine, check=True)
        said = (folder / "said").read_text()
        order = [
            "exit code 3\n0\n",
            "Commit a receipt of 96 Hex bolts",
            "as the operator expects: 1",
            "\n1|Hex bolts|96\n",
        ]
        assert re.search(".*".join(map(re.escape, order)), said, re.DOTALL), said
        assert (folder / "verdict").read_text().endswith("The bundle is whole and untouched.\n")
