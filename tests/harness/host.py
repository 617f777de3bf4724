"""A whole host in a VM, with KVM, systemd and AppArmor. Its network leads nowhere but to its SSH port."""

import os
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import httpx

from deskgate import Deskgate

from .machine import ROOT, eventually, free_ports, running

HOSTS = ROOT / "target/host"
# Under emulation, a guest of this host is emulated twice over.
PATIENCE_SECONDS = 1800
HOME = "/var/lib/deskgate"


def has_nested_kvm():
    switches = Path("/sys/module").glob("kvm_*/parameters/nested")
    is_on = any(switch.read_text().strip() in "1Y" for switch in switches)
    flags = Path("/proc/cpuinfo").read_text().split()
    return is_on and {"vmx", "svm"} & set(flags) and os.access("/dev/kvm", os.W_OK)


def emulator():
    """Debian 13's QEMU, whose emulated AMD processor can run KVM. Debian 12's hangs at that."""
    usr = HOSTS / "trixie/usr"
    command = [usr / "lib/ld-linux-x86-64.so.2", "--library-path", usr / "lib"]
    command += [usr / "bin/qemu-system-x86_64", "-L", usr / "share/qemu"]
    command += ["-L", usr / "share/seabios"]
    if has_nested_kvm():
        return [*command, "-accel", "kvm", "-cpu", "host"]
    return [*command, "-accel", "tcg", "-cpu", "EPYC,+svm,+npt,check=off"]


def pack(parcel, package, image):
    """Copies a package and an image. The image's template would not fit another host."""
    version = (image / "current").resolve()
    copy = parcel / "images" / image.name / version.name
    copy.mkdir(parents=True)
    copy.with_name("current").symlink_to(version.name)
    parts = [version / name for name in ("disk.qcow2", "vmlinuz", "initrd", "image.json")]
    subprocess.check_call(["cp", *parts, copy])
    subprocess.check_call(["cp", package, parcel])


class Host:
    def __init__(self, suite, folder):
        self.built, self.folder = HOSTS / suite, folder
        self.ssh_port, self.api_port, self.erp_port = free_ports(3)
        self.url = f"http://127.0.0.1:{self.api_port}"

    @classmethod
    @contextmanager
    def booted(cls, suite, fill):
        """`fill` is given a folder, which the host then has as /mnt."""
        with ExitStack() as stack:
            host = cls(
                suite, Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            )
            (host.folder / "parcel").mkdir()
            fill(host.folder / "parcel")
            stack.enter_context(running(host.prepare_machine(), cwd=host.folder))
            stack.callback(host.disconnect)
            stack.callback(host.print_journal)
            host.connect()
            yield host

    def prepare_machine(self):
        overlay = ["qemu-img", "create", "-qf", "qcow2", "-F", "raw", "-b", self.built / "disk.raw"]
        subprocess.check_call([*overlay, "disk"], cwd=self.folder)
        parcel = ["/usr/sbin/mke2fs", "-qt", "ext4", "-d", "parcel", "parcel.raw", "4G"]
        subprocess.check_call(parcel, cwd=self.folder, stdout=subprocess.DEVNULL)
        network = f"user,id=wire,restrict=on,hostfwd=tcp:127.0.0.1:{self.ssh_port}-:22"
        options = f"""-nodefaults -display none -m 4096 -smp 2 -serial file:console
            -drive file=disk,if=virtio,cache=unsafe -drive file=parcel.raw,format=raw,if=virtio,readonly=on
            -netdev {network} -device virtio-net-pci,netdev=wire,romfile= -device virtio-rng-pci"""
        kernel = ["-kernel", self.built / "vmlinuz", "-initrd", self.built / "initrd", "-append"]
        # The mitigations only slow an emulated processor down.
        settings = "root=/dev/vda rootfstype=ext4 rw console=ttyS0 mitigations=off no_timer_check"
        return [*emulator(), *options.split(), *kernel, settings]

    def ssh(self, *arguments, **options):
        settings = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"]
        settings += ["BatchMode=yes", "ConnectTimeout=60", f"ControlPath={self.folder}/ssh"]
        command = ["ssh", "-F", "none", "-i", self.built / "key", "-p", str(self.ssh_port)]
        command += [f"-o{setting}" for setting in settings] + ["root@127.0.0.1", *arguments]
        return subprocess.run(command, text=True, check=False, timeout=PATIENCE_SECONDS, **options)

    def connect(self):
        """The manager's port comes out through SSH, and this machine's `erp_port` goes in as 7000."""
        ports = [f"-L127.0.0.1:{self.api_port}:127.0.0.1:8470"]
        ports += [f"-R127.0.0.1:7000:127.0.0.1:{self.erp_port}"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.until(lambda: self.ssh("-MNf", *ports, **quiet).returncode == 0)
        self.run("mount -o ro /dev/vdb /mnt; systemctl is-system-running --wait; true")
        # udev may load the module after systemd has finished.
        self.until(lambda: self.attempt("test -e /dev/kvm").returncode == 0)

    def disconnect(self):
        self.ssh("-Oexit", capture_output=True)

    def reboot(self):
        earlier = self.run("cat /proc/sys/kernel/random/boot_id")
        self.attempt("systemctl reboot")
        self.until(lambda: not (self.folder / "ssh").exists())
        self.connect()
        assert self.run("cat /proc/sys/kernel/random/boot_id") != earlier

    def print_journal(self):
        if (self.folder / "ssh").exists():
            print(self.attempt("journalctl -n 60 -u 'deskgate*'; journalctl -kn 20").stdout)
        else:
            print((self.folder / "console").read_text(errors="replace")[-5000:])

    def until(self, condition):
        return eventually(condition, PATIENCE_SECONDS)

    def attempt(self, script):
        return self.ssh(script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, done.stdout
        return done.stdout.strip()

    def write(self, path, text):
        self.run(f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} >{path}")

    @cached_property
    def token(self):
        return self.run("deskgate token create --role admin --principal root")

    @cached_property
    def admin(self):
        return Deskgate(self.url, self.token)

    def get(self, path):
        headers = {"authorization": f"Bearer {self.token}"}
        return httpx.get(self.url + path, headers=headers, trust_env=False, timeout=None)

    def await_manager(self):
        def answers():
            assert self.run("systemctl show -P SubState deskgate") not in ("failed", "auto-restart")
            try:
                return httpx.get(
                    f"{self.url}/healthz?ready", trust_env=False, timeout=None
                ).is_success
            except httpx.TransportError:
                return False

        self.until(answers)

    def manager_id(self):
        return self.run("systemctl show -P MainPID deskgate")

    def qemu_of(self, session):
        """Its process id, or nothing."""
        return self.attempt(f"pgrep -f '^[^ ]*qemu-system.*guest={session}'").stdout.strip()

    def verdict(self, session):
        return self.attempt(f"deskgate verify {HOME}/recordings/{session}.dgrec").stdout
