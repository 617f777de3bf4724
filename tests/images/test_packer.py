"""The Packer templates. The Windows ones are only validated, rendered and read."""

import json
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest
from harness import DESKGATE, FILES, ROOT, Manager, output

from deskgate import actions

TEMPLATES = ROOT / "packer"
APPLICATION = r'"C:\Program Files\R&D\erp.exe" /client:100%'
PASSWORD = "<Pass>&word1"
SPACE = {"": "urn:schemas-microsoft-com:unattend"}
ACTION = "{http://schemas.microsoft.com/WMIConfig/2002/State}action"
# Microsoft's unattend reference: where each component that is used may stand.
PASSES = {
    "International-Core-WinPE": {"windowsPE"},
    "PnpCustomizationsWinPE": {"windowsPE"},
    "Setup": {"windowsPE"},
    "Deployment": {"specialize", "oobeSystem"},
    "International-Core": {"specialize", "oobeSystem"},
    "Shell-Setup": {"specialize", "oobeSystem"},
}


def packer(command, template, variables, *flags, **options):
    environment = os.environ | {"CHECKPOINT_DISABLE": "1"}
    variables = [f"-var={name}={value}" for name, value in variables.items()]
    program = ROOT / "target/packer/bin/packer"
    line = [program, command, *flags, *variables, TEMPLATES / template]
    done = subprocess.run(
        line, check=False, env=environment, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    files = {"iso": "a.iso", "helper": "helper.exe", "installer": "set up 100%.exe"}
    for name in files.values():
        (folder / name).touch()
    texts = {"iso_checksum": "none", "application": APPLICATION, "administrator_password": PASSWORD}
    return {key: folder / name for key, name in files.items()} | texts


@pytest.fixture(scope="module")
def disc(windows):
    answer = packer("console", "windows", windows, input="jsonencode(local.texts)")
    return json.loads(answer)


def test_all_templates_are_valid_and_formatted(windows, tmp_path):
    packer("fmt", "", {}, "-check", "-recursive")
    for more in {}, {"drivers": tmp_path, "product_key": "A-B"}:
        assert "is valid" in packer("validate", "windows", windows | more)
    linux = {"image": tmp_path, "installer": tmp_path, "helper": windows["helper"]}
    assert "is valid" in packer("validate", "linux", linux)


def test_the_answer_file_is_sound_and_makes_a_standard_user(disc):
    answers = ElementTree.fromstring(disc["autounattend.xml"])
    for settings in answers:
        names = [component.get("name").removeprefix("Microsoft-Windows-") for component in settings]
        assert len(set(names)) == len(names)
        assert all(settings.get("pass") in PASSES[name] for name in names)
        assert {component.get("publicKeyToken") for component in settings} == {"31bf3856ad364e35"}
    for steps in answers.iterfind(".//*/Order/../..", SPACE):
        numbered = [(step.get(ACTION), int(step.findtext("Order", None, SPACE))) for step in steps]
        assert numbered == [("add", number + 1) for number in range(len(steps))]
    assert [group.text for group in answers.iterfind(".//LocalAccount/Group", SPACE)] == ["Users"]
    assert answers.findtext(".//AdministratorPassword/Value", None, SPACE) == PASSWORD
    password = answers.findtext(".//LocalAccount/Password/Value", None, SPACE)
    assert f'DefaultPassword /d "{password}"' in disc["install.cmd"]

    named = re.findall(r'(?:E:\\|%~dp0)([^"<]+)', disc["autounattend.xml"] + disc["install.cmd"])
    assert {*named, "autounattend.xml"} == {*disc, "helper.exe", "set up 100%%.exe"}
    assert "--launch" in ElementTree.fromstring(disc["helper-task.xml"]).findtext(".//{*}Arguments")


def test_the_registry_files_import_under_wine(disc, wine, helper):
    # Wine has no hive to load, so the user's settings go to the current user.
    texts = disc["machine.reg"], disc["user.reg"].replace(r"_USERS\deskgate", "_CURRENT_USER")
    for text in texts:
        (wine.folder / "settings.reg").write_text(text, newline="\r\n")
        wine.run("wine", "reg", "import", f"Z:{wine.folder}/settings.reg")
    winlogon = r"HKCU\Software\Microsoft\Windows NT\CurrentVersion\Winlogon"
    assert APPLICATION in wine.run("wine", "reg", "query", winlogon, "/v", "Shell")
    updates = r"HKLM\SOFTWARE\Policies\Microsoft\Windows\WindowsUpdate\AU"
    assert "0x1" in wine.run("wine", "reg", "query", updates, "/v", "NoAutoUpdate")


@pytest.mark.full
def test_the_linux_template_builds_an_image_that_runs_a_session(tmp_path, site):
    def deskgate(*arguments):
        subprocess.check_call([DESKGATE, "image", *arguments], cwd=tmp_path)

    image, installer = ROOT / "golden-images/workbench", tmp_path / "installer"
    installer.mkdir()
    (installer / "install.sh").write_bytes(b"cp licence /opt\r\n")
    (installer / "licence").write_text("from the installer")
    deskgate("helper", "linux", "helper")
    variables = {"image": image, "installer": installer, "helper": "helper"}
    variables |= {"packages": '["xterm"]', "accelerator": "tcg"}
    packer("build", "linux", variables, "-parallel-builds=1", cwd=tmp_path)
    manifest = (image / "image.toml").read_text() + 'machine.boot = "bios"\n'
    (tmp_path / "output-linux/image.toml").write_text(manifest)
    deskgate("import", "test-packer", "output-linux/disk.qcow2", "--from", "output-linux")
    profile = f"image = 'test-packer'\n{FILES}"
    with Manager(site, profile=profile) as manager, manager.admin.session("test") as desktop:
        desktop.act(actions.type_text("cp /opt/licence .; mv licence outbox\n"))
        assert output(desktop, "licence") == "from the installer"
