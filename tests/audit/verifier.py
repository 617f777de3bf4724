"""A reader of recordings and ledgers that relies on docs/recording-format.md alone."""

import io
import json
import re
import struct
from binascii import a2b_hex
from collections.abc import Iterator
from typing import Any, NamedTuple

from blake3 import blake3
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from zstandard import ZstdDecompressor

STARTS = [b"DGREC\r\n\x1a" + struct.pack("<I", version) for version in (1, 2, 3)]
HEADER, EVENT, SEAL, RECOVERY, CHECKPOINT = 1, 2, 4, 5, 6
PACKED_EVENT, TILES, FRAME, KEY_FRAME = 7, 8, 9, 10
LABELS = {SEAL: b"seal", RECOVERY: b"recovery", CHECKPOINT: b"checkpoint"}


class Record(NamedTuple):
    offset: int
    kind: int
    time: int
    payload: bytes
    hash: bytes


class Verdict(NamedTuple):
    status: str
    record: int  # The one it stopped at, or 0 if it read none.
    records: list[Record]  # Those that passed. Only a later signature vouches for one.


def signature_fault(keys: list[bytes], key_id: bytes, signature: bytes, text: bytes) -> str | None:
    key = next((key for key in keys if blake3(key).digest() == key_id), None)
    if key is None:
        return "unknown_key"
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, text)
    except InvalidSignature:
        return "altered"
    return None


def names_a_session(header: bytes) -> bool:
    try:
        return isinstance(json.loads(header)["session"], str)
    except (ValueError, KeyError, TypeError):
        return False


def verify(data: bytes, public_keys: list[bytes]) -> Verdict:
    if data[:12] not in STARTS:
        return Verdict("unreadable", 0, [])
    records: list[Record] = []
    offset, previous = 12, blake3(data[:12]).digest()
    while offset + 13 <= len(data):
        at = len(records) + 1
        length, kind, time = struct.unpack_from("<IBq", data, offset)
        end = offset + 13 + length + 32
        if length > 2**28:
            return Verdict("altered", at, records)
        if end > len(data):
            closed = data[offset + 13 :][-141:]
            if len(closed) == 141 and closed[:5] in (b"\x60\0\0\0\4", b"\x60\0\0\0\5"):
                return Verdict("altered", at, records)
            break
        payload = data[offset + 13 : end - 32]
        digest = blake3(previous + data[offset : end - 32]).digest()
        if digest != data[end - 32 : end] or (kind == HEADER) != (at == 1):
            return Verdict("altered", at, records)
        if kind == HEADER and not names_a_session(payload):
            return Verdict("altered", at, records)
        if kind in LABELS:
            if length < 32:
                return Verdict("altered", at, records)
            text = b"deskgate recording " + LABELS[kind] + previous + struct.pack("<q", time)
            if fault := signature_fault(public_keys, payload[:32], payload[32:], text):
                return Verdict(fault, at, records)
        records.append(Record(offset, kind, time, payload, digest))
        if kind in (SEAL, RECOVERY):
            if end < len(data):
                return Verdict("altered", at + 1, records)
            return Verdict("whole" if kind == SEAL else "interrupted", at, records)
        offset, previous = end, digest
    return Verdict("truncated", len(records) + 1, records)


def numbers(source: io.BytesIO) -> Iterator[int]:
    """Reads no further than asked, so other bytes can be read in between."""
    value = shift = 0
    while byte := source.read(1):
        value, shift = value | (byte[0] & 127) << shift, shift + 7
        if byte[0] < 128:
            yield value
            value = shift = 0


def unpacked(records: list[Record], kind: int) -> Iterator[tuple[int, bytes]]:
    """The offset and the content of each piece of one kind."""
    streams: dict[int, Any] = {}
    for record in (record for record in records if record.kind == kind):
        source = io.BytesIO(record.payload)
        back, size = next(numbers(source)), next(numbers(source))
        fresh = ZstdDecompressor(max_window_size=512 * 1024).decompressobj
        streams[record.offset] = streams.pop(record.offset - back) if back else fresh()
        content = streams[record.offset].decompress(source.read())
        if len(content) != size:
            raise ValueError(f"the piece at {record.offset} unpacks to another size")
        yield record.offset, content


def events(records: list[Record]) -> list[dict[str, Any]]:
    plain = [(record.offset, record.payload) for record in records if record.kind == EVENT]
    return [json.loads(text) for _, text in sorted([*plain, *unpacked(records, PACKED_EVENT)])]


def tile_rows(packed: bytes) -> list[bytes]:
    source = io.BytesIO(packed)
    pixels = [bytes(3)] * 64  # The black that comes before the first pixel.
    while len(pixels) < 64 + 4096:
        code = source.read(1)[0]
        if code <= 224:
            green = source.read(1)[0]
            red, blue = green + code // 15 - 7, green + code % 15 - 7
            pixels.append(bytes([red % 256, green, blue % 256]))
        elif code == 253:
            pixels.append(source.read(3))
        else:
            back = {254: 1, 255: 64}[code]
            for _ in range(min(next(numbers(source)), 4096)):
                pixels.append(pixels[-back])
    return [b"".join(pixels[64 + y :: 64]) for y in range(64)]


def frames(records: list[Record]) -> Iterator[bytes]:
    """Each frame of a version 2 recording, as rows of RGB bytes."""
    tiles: dict[int, list[list[bytes]]] = {}
    for offset, content in unpacked(records, TILES):
        source = io.BytesIO(content)
        tiles[offset] = [tile_rows(source.read(size)) for size in numbers(source)]
    grid: dict[int, list[bytes]] = {}
    for record in (record for record in records if record.kind in (FRAME, KEY_FRAME)):
        width, height, *placements = numbers(io.BytesIO(record.payload))
        if record.kind == KEY_FRAME:
            grid = {}
        position, holder = -1, 0
        for skip, back, slot in zip(*(placements[n::3] for n in range(3)), strict=True):
            position += skip + 1
            holder = record.offset - back if back else holder
            grid[position] = tiles[holder][slot]
        across = (width + 63) // 64
        yield b"".join(
            b"".join(grid[y // 64 * across + x][y % 64] for x in range(across))[: 3 * width]
            for y in range(height)
        )


def index(data: bytes) -> tuple[list[tuple[int, ...]], int]:
    """A closed file's key frames (number, time, offset, width, height), and its count of frames."""
    end = len(data) - 173 - 12
    total, count = struct.unpack_from("<QI", data, end)
    return list(struct.iter_unpack("<QqQHH", data[end - 28 * count : end])), total


def ledger(data: bytes, public_keys: list[bytes]) -> dict[str, dict[str, Any]]:
    """The entries in order, by their lines' hashes. Raises ValueError unless it is untouched."""
    entries: dict[str, dict[str, Any]] = {}
    previous, signers = "", list[bytes]()
    lines = (line.strip(b" \r") for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n")[:-1])
    for seq, line in enumerate(filter(None, lines), 1):
        parts = re.fullmatch(rb"([^\t]+)\t([0-9a-f]{64})\t([0-9a-f]{128})", line)
        if not parts or len(line) >= 64 * 1024:
            raise ValueError(f"entry {seq} is malformed")
        text, (key_id, signature) = parts[1], map(a2b_hex, parts.group(2, 3))
        if signature_fault(public_keys, key_id, signature, b"deskgate ledger entry" + text):
            raise ValueError(f"entry {seq} has no good signature by a trusted key")
        entry = json.loads(text)
        if (entry["seq"], entry["previous"]) != (seq, previous):
            raise ValueError(f"entry {seq} does not follow the one before")
        if key_id in signers and key_id != signers[-1]:
            raise ValueError(f"entry {seq} is signed by a key that was replaced")
        signers.append(key_id)
        previous = blake3(line).hexdigest()
        entries[previous] = entry
    return entries
