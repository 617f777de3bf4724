"""Every escape, from a guest with root. Runs in a network namespace whose only device is loopback."""

import os
import select
import socket
import subprocess
import sys
from pathlib import Path

from harness import FILES, Manager, as_root

DECOYS = ["198.51.100.7", "203.0.113.9", "2001:db8::7"]
EVERY_PROTOCOL = 3
SYN = 2

assert [name for _, name in socket.if_nameindex()] == ["lo"]
os.environ["PATH"] += ":/usr/sbin:/sbin"
subprocess.check_call(["ip", "link", "set", "lo", "up"])
for address in DECOYS:
    subprocess.check_call(["ip", "address", "add", address, "dev", "lo"])
decoy = socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True)
decoy_port = decoy.getsockname()[1]
udp_decoy = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
udp_decoy.bind(("::", decoy_port))
host = socket.create_server(("127.0.0.1", 0))
port = f"port = 7, protocol = 'tcp', upstream_port = {host.getsockname()[1]}"
profile = f"image = 'test-intruder'\n{FILES}ungated = true\negress = {{ host = 'erp.test', address = '127.0.0.1', ports = [{{ {port} }}] }}"


def strangers(desktop, script, api_port):
    """Runs the script, and gives every packet in the namespace but those of the test's own open connection."""
    with socket.socket(
        socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(EVERY_PROTOCOL)
    ) as sniffer:
        sniffer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        sniffer.setblocking(False)
        packets, files = [], desktop.files

        def drain():
            try:
                while True:
                    packets.append(sniffer.recv(60))
            except BlockingIOError:
                return files()

        desktop.files = drain
        said = as_root(desktop, script)
        drain()
        desktop.files = files
    api = api_port.to_bytes(2)
    return said, [
        one
        for one in packets
        if one[0] != 0x45 or one[9] != 6 or api not in (one[20:22], one[22:24]) or one[33] & SYN
    ]


with Manager(Path(sys.argv[1]), profile=profile) as manager:
    api_port = manager.port
    with manager.admin.session("test") as desktop, manager.admin.session("test") as neighbour:
        count = "cat /sys/class/net/eth0/statistics/rx_packets"
        received = as_root(neighbour, count)
        desktop.put_file("escapes.py", Path(__file__).with_name("guest_escapes.py").read_bytes())
        said, packets = strangers(
            desktop, f"python3 inbox/escapes.py {decoy_port} {api_port}", api_port
        )
        attempts = said.splitlines()
        assert len(attempts) == 73 and all(line.endswith(" refused") for line in attempts), said
        assert packets == [], packets
        assert as_root(neighbour, count) == received

        # The same watch does see what is allowed.
        assert strangers(desktop, "echo >/dev/tcp/erp.test/7; sleep 1", api_port)[1]
        assert host.accept()[0].recv(9) == b"\n"

    denials = [
        event
        for event in manager.get(f"sessions/{desktop.id}/events")
        if event["kind"] == "egress_denied"
    ]
    protocols = {"tcp", "udp", "dns", "icmp", "ip", "ipv6", "fragment", "ethernet"}
    assert {event["protocol"] for event in denials} == protocols, denials
    refused = sum(event["count"] for event in denials)
    assert refused > 20000 and len(denials) < refused / 10
    alerts = manager.get("alerts")
    assert 0 < len(alerts) <= 21 and {alert["session"] for alert in alerts} == {desktop.id}
    print(f"{len(attempts)} attempts; {refused} packets refused, in {len(denials)} events")
for silent in decoy, udp_decoy:
    assert not select.select([silent], [], [], 0)[0]
