//! The machine that templates and clones share. Saved state only loads into the same devices.

use std::path::Path;

use quick_xml::escape::escape;

use crate::{Accelerator, Manifest, Sockets};

const HELPER_PORT: &str = deskgate_helper_protocol::PORT_NAME;
/// Without a cap, each clone's translation cache can grow to 1 GiB.
const TRANSLATION_CACHE_MIB: u32 = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Boots and writes its memory through to the file.
    Template,
    /// Waits for saved state, and keeps its changes to the memory file private.
    Clone,
}

pub struct Definition<'a> {
    pub name: &'a str,
    pub purpose: Purpose,
    pub accelerator: Accelerator,
    pub manifest: &'a Manifest,
    /// Holds the kernel and the initrd.
    pub image_folder: &'a Path,
    pub disk: &'a Path,
    pub memory_file: &'a Path,
    pub sockets: &'a Sockets,
}

fn text(path: &Path) -> String {
    escape(path.to_string_lossy()).into_owned()
}

/// In a QEMU option a comma is written twice.
fn option(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

impl Definition<'_> {
    pub fn to_xml(&self) -> String {
        let Manifest { memory_mib, vcpus, screen, keyboard, .. } = self.manifest;
        let keyboard =
            if *keyboard == Default::default() { String::new() } else { format!(" keyboard={keyboard}") };
        let (kind, cpu, tcg) = match self.accelerator {
            Accelerator::Kvm => ("kvm", "<cpu mode='host-model'/>", String::new()),
            Accelerator::Tcg => {
                ("qemu", "", format!("<tcg><tb-cache unit='MiB'>{TRANSLATION_CACHE_MIB}</tb-cache></tcg>"))
            }
        };
        let (share, console) = match self.purpose {
            Purpose::Template => (
                "on",
                format!("<serial type='file'><source path='{}'/></serial>", text(&self.sockets.console_log)),
            ),
            Purpose::Clone => ("off", "<serial type='null'/>".to_owned()),
        };
        let mut arguments = vec![
            (
                "-object",
                format!(
                    "memory-backend-file,id=ram,size={memory_mib}M,mem-path={},share={share}",
                    option(self.memory_file)
                ),
            ),
            ("-machine", "memory-backend=ram".to_owned()),
            // libvirt has no interface type for raw frames on a unix socket.
            (
                "-netdev",
                format!(
                    "stream,id=wire,server=on,addr.type=unix,addr.path={}",
                    option(&self.sockets.network)
                ),
            ),
            ("-device", "virtio-net-pci,netdev=wire,bus=pci.0,addr=0x10,romfile=".to_owned()),
            // Nor can it turn off QEMU's key queue, which drops keys and lets clicks overtake them.
            (
                "-vnc",
                format!(
                    "unix:{},key-delay-ms=0,lock-key-sync=off,share=force-shared",
                    option(&self.sockets.vnc)
                ),
            ),
        ];
        if self.purpose == Purpose::Clone {
            arguments.push(("-incoming", "defer".to_owned()));
        }
        let arguments: String = arguments
            .iter()
            .map(|(flag, value)| format!("<qemu:arg value='{flag}'/><qemu:arg value='{}'/>", escape(value)))
            .collect();

        format!(
            "<domain type='{kind}' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>{name}</name>
  <memory unit='MiB'>{memory_mib}</memory>
  <vcpu>{vcpus}</vcpu>
  {cpu}
  <os>
    <type arch='x86_64' machine='pc'>hvm</type>
    <kernel>{kernel}</kernel>
    <initrd>{initrd}</initrd>
    <cmdline>root=/dev/vda rootfstype=ext4 init=/usr/lib/deskgate/init console=ttyS0 loglevel=6 panic=1 no_timer_check net.ifnames=0 ipv6.disable=1{keyboard}</cmdline>
  </os>
  <features><acpi/><apic/>{tcg}</features>
  <on_reboot>destroy</on_reboot>
  <devices>
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2' cache='unsafe' error_policy='report'/>
      <source file='{disk}'/>
      <target dev='vda' bus='virtio'/>
    </disk>
    <controller type='usb' model='none'/>
    <input type='keyboard' bus='virtio'/>
    <input type='tablet' bus='virtio'/>
    <video><model type='vga' vram='16384'><resolution x='{width}' y='{height}'/></model></video>
    <channel type='unix'>
      <source mode='bind' path='{helper}'/>
      <target type='virtio' name='{HELPER_PORT}'/>
    </channel>
    {console}
    <memballoon model='none'/>
  </devices>
  <qemu:commandline>{arguments}</qemu:commandline>
</domain>",
            name = escape(self.name),
            kernel = text(&self.image_folder.join("vmlinuz")),
            initrd = text(&self.image_folder.join("initrd")),
            disk = text(self.disk),
            helper = text(&self.sockets.helper),
            width = screen.width,
            height = screen.height,
        )
    }
}

/// A machine with only a kernel, whose first words on `console_log` show that KVM runs it.
pub fn kvm_probe(name: &str, kernel: &Path, console_log: &Path) -> String {
    format!(
        "<domain type='kvm'>
  <name>{}</name>
  <memory unit='MiB'>256</memory>
  <cpu mode='host-model'/>
  <os><type arch='x86_64' machine='pc'>hvm</type><kernel>{}</kernel><cmdline>console=ttyS0</cmdline></os>
  <devices><serial type='file'><source path='{}'/></serial></devices>
</domain>",
        escape(name),
        text(kernel),
        text(console_log),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_value_in_xml_and_in_qemu_options() {
        let manifest = Manifest::parse("memory_mib = 256\nvcpus = 1\nscreen = { width = 640, height = 480 }\nready = { role = 'a', name = 'b' }").unwrap();
        let odd = Path::new("/a'<b>,share=on");
        let sockets = Sockets::under(Path::new("/s"), "x");
        let (purpose, accelerator) = (Purpose::Clone, Accelerator::Tcg);
        let xml = Definition {
            name: "x",
            purpose,
            accelerator,
            manifest: &manifest,
            image_folder: odd,
            disk: odd,
            memory_file: odd,
            sockets: &sockets,
        }
        .to_xml();
        assert!(xml.contains("mem-path=/a&apos;&lt;b&gt;,,share=on,share=off'"), "{xml}");
        assert!(!xml.contains("<b>"), "{xml}");
    }
}
