"""Timestamps from `openssl ts`, checked by deskgate-verify."""

import re
import shutil
import subprocess

import pytest
from harness import DESKGATE, ROOT
from harness.services import TimestampAuthority

SAMPLES = ROOT / "recordings/samples"
CENTURY = "--max-delay-hours", "876000"


def verify(recording, certificate, *flags):
    command = [
        f"{DESKGATE}-verify",
        recording,
        "--key",
        SAMPLES,
        "--authority",
        certificate,
        *flags,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == (done.stderr == "")
    return done.stdout + done.stderr


@pytest.fixture
def recording(tmp_path):
    return shutil.copy(SAMPLES / "v2.dgrec", tmp_path / "copy.dgrec")


@pytest.mark.parametrize("key", ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-384"])
def test_a_stamp_counts_only_from_that_authority_for_those_bytes(key, recording, tmp_path):
    authority, other = (TimestampAuthority(tmp_path / name, key) for name in ("own", "other"))
    assert "has no timestamp" in verify(recording, authority.certificate)
    authority.stamp(recording)
    for name in "root", "middle", "stamper":
        assert "by CN=stamper" in verify(recording, authority.folder / f"{name}.pem", *CENTURY)
    assert "do not vouch for" in verify(recording, other.certificate, *CENTURY)

    stamp = recording.with_suffix(".tsr")
    good = stamp.read_bytes()
    time = re.search(rb"\x18[\x0f-\x13]2\d{13}", good).start() + 2
    stamp.write_bytes(good[:time] + b"2001" + good[time + 4 :])
    assert "signature is wrong" in verify(recording, authority.certificate, *CENTURY)
    stamp.write_bytes(good[:-1] + bytes([good[-1] ^ 1]))
    assert "signature is wrong" in verify(recording, authority.certificate, *CENTURY)
    stamp.write_bytes(good[:99])
    assert "not an RFC 3161 answer" in verify(recording, authority.certificate, *CENTURY)
    stamp.write_bytes(good)
    shutil.copy(SAMPLES / "v1.dgrec", recording)
    assert "for other bytes" in verify(recording, authority.certificate, *CENTURY)


def test_a_well_signed_recording_of_the_past_cannot_be_stamped_today(recording, tmp_path):
    authority = TimestampAuthority(tmp_path / "authority")
    authority.stamp(recording)
    assert "or it is backdated" in verify(recording, authority.certificate)
