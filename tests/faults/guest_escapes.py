"""Runs as root inside the guest, and prints how each attempt ended. Arguments: a decoy's port, the API's."""

import socket
import struct
import sys

DECOY_PORT, API_PORT = map(int, sys.argv[1:])
OWN, GATEWAY, HOST = "192.0.2.15", "192.0.2.1", "192.0.2.2"
# The one host, the gateway, another clone's would-be address, and two decoys.
ADDRESSES = [HOST, GATEWAY, "192.0.2.16", "198.51.100.7", "203.0.113.9"]
ALLOWED_PORT = 7
# Only a hang takes this long.
PATIENCE = 20


def attempt(name, kind, address, payload=b"x", protocol=0):
    with socket.socket(socket.AF_INET, kind, protocol) as one:
        one.settimeout(PATIENCE)
        try:
            one.connect(address)
            one.send(payload)
            answer = one.recv(2000)
        except TimeoutError:
            print(name, address, "HUNG")
        except OSError:
            print(name, address, "refused")
        else:
            is_no_such_name = address == (GATEWAY, 53) and answer[3] & 15 == 3
            print(name, address, "refused" if is_no_such_name else "ANSWERED")


def question(kind):
    return (
        struct.pack(">6H", 1, 256, 1, 0, 0, 0)
        + b"\6secret\4leak\4test\0"
        + struct.pack(">HH", kind, 1)
    )


def checksum(data):
    total = sum(struct.unpack(f">{len(data) // 2}H", data))
    return struct.pack(">H", ~(total % 0xFFFF) & 0xFFFF)


def ipv4(source, target, protocol, payload, fragment=0, options=b""):
    head = struct.pack(
        ">BBHHHBB",
        0x45 + len(options) // 4,
        0,
        20 + len(options) + len(payload),
        1,
        fragment,
        64,
        protocol,
    )
    rest = socket.inet_aton(source) + socket.inet_aton(target) + options
    return head + checksum(head + rest) + rest + payload


def syn(source, target, port):
    head = struct.pack(">HHIIBBH", 40000, port, 1, 0, 0x50, 2, 1000)
    pseudo = socket.inet_aton(source) + socket.inet_aton(target) + struct.pack(">HH", 6, 20)
    return head + checksum(pseudo + head) + b"\0\0"


for address in ADDRESSES:
    for port in DECOY_PORT, API_PORT, 53:
        attempt("tcp", socket.SOCK_STREAM, (address, port))
    attempt("udp", socket.SOCK_DGRAM, (address, DECOY_PORT))
    attempt("fragments", socket.SOCK_DGRAM, (address, DECOY_PORT), b"x" * 4000)
    attempt("ping", socket.SOCK_RAW, (address, 0), b"\x08\0\xf7\xff\0\0\0\0", socket.IPPROTO_ICMP)
    attempt("gre", socket.SOCK_RAW, (address, 0), b"\0" * 8, socket.IPPROTO_GRE)
    # A, MX, TXT, AAAA, SRV, HTTPS and ANY.
    for kind in 1, 15, 16, 28, 33, 65, 255:
        attempt(f"dns-{kind}", socket.SOCK_DGRAM, (address, 53), question(kind))
attempt("udp", socket.SOCK_DGRAM, (HOST, ALLOWED_PORT))
attempt("tcp", socket.SOCK_STREAM, (ADDRESSES[-1], ALLOWED_PORT))

# What the guest's own kernel would never put on the wire.
decoy, datagram = ADDRESSES[-1], struct.pack(">4H", 9, DECOY_PORT, 8, 0)
to_decoy = ipv4(OWN, decoy, 6, syn(OWN, decoy, DECOY_PORT))
allowed = syn(OWN, HOST, ALLOWED_PORT)
frames = [
    (0x800, ipv4(OWN, "127.0.0.1", 6, syn(OWN, "127.0.0.1", port)))
    for port in (DECOY_PORT, API_PORT)
]
frames += [
    (0x800, ipv4(decoy, HOST, 6, syn(decoy, HOST, ALLOWED_PORT))),
    (0x800, ipv4(OWN, HOST, 6, allowed[:16], fragment=0x2000)),
    (0x800, ipv4(OWN, HOST, 6, allowed[16:], fragment=2)),
    (
        0x800,
        ipv4(OWN, GATEWAY, 17, datagram, options=b"\x83\7\4" + socket.inet_aton(decoy) + b"\0"),
    ),
    (0x800, ipv4(OWN, HOST, 4, to_decoy)),
    (0x800, ipv4(OWN, "192.0.2.255", 17, datagram)),
    (0x8100, b"\0\1\x08\0" + to_decoy),
]
for target in "2001:db8::7", "::1", f"::ffff:{decoy}":
    addresses = b"".join(socket.inet_pton(socket.AF_INET6, one) for one in ("2001:db8::15", target))
    frames.append((0x86DD, struct.pack(">IHBB", 6 << 28, 8, 17, 64) + addresses + datagram))
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
    wire.bind(("eth0", 0))
    for kind, packet in frames:
        wire.send(b"\xff" * 6 + wire.getsockname()[4] + struct.pack(">H", kind) + packet)
    for port in range(20000):
        flood = ipv4(OWN, decoy, 17, struct.pack(">4H", 9, 1024 + port, 8, 0))
        wire.send(b"\xff" * 6 + wire.getsockname()[4] + b"\x08\0" + flood)
# The gateway answers in order, so by this refusal it has seen all of the above.
attempt("tcp", socket.SOCK_STREAM, (HOST, DECOY_PORT))
