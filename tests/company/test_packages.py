"""What `make package` makes, used outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from harness import ROOT, eventually
from harness.wine import running

pytestmark = pytest.mark.full
SAMPLES = ROOT / "recordings/samples"


def package(pattern):
    (found,) = (ROOT / "target/packages").glob(pattern)
    return found


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done
    return done.stdout


def posts_a_receipt(program, folder):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    said = run(program, "demo", "--decision", "approve", cwd=folder, env=environment)
    return "received" in said


def test_the_debian_packages_run_the_demo_and_verify_a_recording(tmp_path):
    for name in "deskgate", "deskgate-console":
        run("dpkg-deb", "--extract", package(f"{name}_*.deb"), tmp_path)
    assert (tmp_path / "usr/share/man/man1/deskgate-serve.1.gz").exists()
    run("bash", "-n", tmp_path / "usr/share/bash-completion/completions/deskgate")
    programs, profiles = tmp_path / "usr/bin", tmp_path / "usr/share/deskgate/profiles"
    run(programs / "deskgate", "profile", "check", profiles / "offline.toml")
    assert "whole" in run(programs / "deskgate-verify", SAMPLES / "v2.dgrec", "--key", SAMPLES)
    assert posts_a_receipt(programs / "deskgate", tmp_path)


def test_cargo_install_brings_the_images_and_the_helper(tmp_path):
    source = ["--git", ROOT.as_uri(), "deskgate", "--locked", "--debug"]
    built = ["--target-dir", ROOT / "target/install"]
    # Cargo takes its own checkouts for unchanging, and would reuse an older commit's crates.
    run("cargo", "clean", "--workspace", *built, cwd=ROOT)
    for helper in ROOT.glob("target/install/guest-helper/*/guest/.fingerprint/deskgate-*"):
        shutil.rmtree(helper)
    run("cargo", "install", *source, "--root", tmp_path, *built)
    assert posts_a_receipt(tmp_path / "bin/deskgate", tmp_path)


def test_the_wheel_installs(tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "-t", tmp_path, package("*.whl"))
    said = run(sys.executable, "-c", "import deskgate; print(deskgate.__file__)", cwd=tmp_path)
    assert said.startswith(str(tmp_path)) and (tmp_path / "deskgate/py.typed").exists()


def test_the_windows_console_and_verifier_start_under_wine(tmp_path):
    zipfile.ZipFile(package("*_windows.zip")).extractall(tmp_path)
    arguments = [f"Z:{SAMPLES}/v2.dgrec", "--key", f"Z:{SAMPLES}/v2.pub"]
    with running(tmp_path) as wine:
        assert "whole" in wine.run("wine", tmp_path / "deskgate/deskgate-verify.exe", *arguments)
        with wine.start(tmp_path / "deskgate/deskgate-console.exe", *arguments) as console:
            try:
                eventually(lambda: console.poll() is not None or wine.colours() > 500)
                assert console.poll() is None
            finally:
                console.kill()
