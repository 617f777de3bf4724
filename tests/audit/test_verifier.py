"""The format's description is exact: a verifier that follows it agrees with the product."""

import io
import json
import random
import subprocess
from pathlib import Path

import pytest
import verifier
from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from harness import DESKGATE

SAMPLES = Path(__file__).parents[2] / "recordings" / "samples"
VERSIONS = ["v1", "v2", "v3"]


def sample(version):
    key = bytes.fromhex((SAMPLES / f"{version}.pub").read_text())
    return (SAMPLES / f"{version}.dgrec").read_bytes(), key


def records_of(version):
    data, key = sample(version)
    return verifier.verify(data, [key]).records


def agreed_status(data, key, folder):
    recording, key_file = folder / "copy.dgrec", folder / "key.pub"
    recording.write_bytes(data)
    key_file.write_text(key.hex())
    command = [DESKGATE, "verify", recording, "--key", key_file, "--json"]
    run = subprocess.run(command, check=False, capture_output=True, timeout=30)
    product, verdict = json.loads(run.stdout), verifier.verify(data, [key])
    assert (verdict.status, verdict.record) == (product["status"], product["stopped_at"]["record"])
    return verdict.status


@pytest.mark.parametrize("version", VERSIONS)
def test_the_samples_are_whole(version, tmp_path):
    assert agreed_status(*sample(version), tmp_path) == "whole"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_unencrypted_events_count_from_one(version):
    events = verifier.events(records_of(version))
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert events[0]["kind"] == "session_started"


def test_the_frames_that_evidence_names_have_its_hashes():
    records = records_of("v2")
    hashes = [blake3(frame).hexdigest() for frame in verifier.frames(records)]
    requests = [e for e in verifier.events(records) if e["kind"] == "approval_requested"]
    assert requests
    for request in requests:
        for named in (request["evidence"]["before"], request["evidence"]["now"]):
            assert hashes[named["frame"]] == named["blake3"]


def test_the_index_lists_the_key_frames():
    frames = [r for r in records_of("v2") if r.kind in (verifier.FRAME, verifier.KEY_FRAME)]
    key_frames = []
    for number, frame in enumerate(frames):
        if frame.kind == verifier.KEY_FRAME:
            width, height, *_ = verifier.numbers(io.BytesIO(frame.payload))
            key_frames.append((number, frame.time, frame.offset, width, height))
    assert key_frames
    assert verifier.index(sample("v2")[0]) == (key_frames, len(frames))


def test_the_ledger_and_the_recording_name_each_other():
    (data, key), records = sample("v2"), records_of("v2")
    entries = verifier.ledger((SAMPLES / "v2-ledger.txt").read_bytes(), [key])
    session = json.loads(records[0].payload)["session"]
    own = [entry for entry in entries.values() if entry.get("session") == session]
    [closed] = [entry for entry in own if entry["kind"] == "session_closed"]
    assert (closed["bytes"], closed["last_hash"]) == (len(data), records[-1].hash.hex())
    link = verifier.events(records)[0]["ledger"]
    assert entries[link["blake3"]] == own[0]
    assert link["seq"] == own[0]["seq"]


def test_a_changed_ledger_is_refused():
    text, key = (SAMPLES / "v2-ledger.txt").read_bytes(), sample("v2")[1]
    first, _, *rest = text.splitlines(keepends=True)
    with pytest.raises(ValueError, match="does not follow"):
        verifier.ledger(b"".join([first, *rest]), [key])
    with pytest.raises(ValueError, match="no good signature"):
        verifier.ledger(text.replace(b"session_closed", b"session_opened"), [key])


def flip(data, at, rng):
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]


def swap(data, offsets, rng):
    n = rng.randrange(len(offsets) - 2)
    a, b, c = offsets[n : n + 3]
    return data[:a] + data[b:c] + data[a:b] + data[c:]


# Most bytes are payload, so the framing needs damage of its own.
DAMAGE = {
    "flipped byte": lambda data, _, rng: flip(data, rng.randrange(len(data)), rng),
    "flipped start": lambda data, _, rng: flip(data, rng.randrange(12), rng),
    "flipped length": lambda data, offsets, rng: flip(
        data, rng.choice(offsets) + rng.randrange(4), rng
    ),
    "cut": lambda data, _, rng: data[: rng.randrange(len(data))],
    "cut between records": lambda data, offsets, rng: data[: rng.choice(offsets)],
    "swapped records": swap,
    "appended byte": lambda data, _, rng: data + rng.randbytes(1),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("version", VERSIONS)
def test_both_find_the_same_damage(version, damage, seed, tmp_path):
    data, key = sample(version)
    offsets = [record.offset for record in records_of(version)]
    damaged = DAMAGE[damage](data, offsets, random.Random(f"{version} {damage} {seed}"))
    assert agreed_status(damaged, key, tmp_path) != "whole"


@pytest.mark.parametrize("version", VERSIONS)
def test_both_refuse_another_key(version, tmp_path):
    other = Ed25519PrivateKey.from_private_bytes(bytes(32)).public_key().public_bytes_raw()
    assert agreed_status(sample(version)[0], other, tmp_path) == "unknown_key"
