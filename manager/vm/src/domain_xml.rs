//! The machine that templates and clones share. Saved state only loads into the same devices.

use std::path::Path;

use quick_xml::escape::escape;

use crate::{Accelerator, Boot, Devices, MachineKind, Manifest, Sockets};

const HELPER_PORT: &str = deskgate_helper_protocol::PORT_NAME;
/// Without a cap, each clone's translation cache can grow to 1 GiB.
const TRANSLATION_CACHE_MIB: u32 = 256;
const KERNEL_OPTIONS: &str = "root=/dev/vda rootfstype=ext4 init=/usr/lib/deskgate/init console=ttyS0 loglevel=6 panic=1 no_timer_check net.ifnames=0 ipv6.disable=1";
/// Named one by one: passthrough and reenlightenment would keep the machine from being saved.
const HYPER_V: &str = "<relaxed state='on'/><vapic state='on'/><spinlocks state='on' retries='8191'/>\
    <runtime state='on'/><frequencies state='on'/>";
/// Under TCG, QEMU refuses the first, and the others depend on it.
const HYPER_V_WITH_KVM: &str =
    "<vpindex state='on'/><synic state='on'/><stimer state='on'/><tlbflush state='on'/><ipi state='on'/>";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    /// Boots and writes its memory through to the file.
    Template,
    /// Waits for saved state, and keeps its changes to the memory file private.
    Clone,
    /// Boots, with no memory file.
    Cold,
    /// Boots from a disk that is kept. Its guest can tell, and may reboot if a person attends it.
    Maintenance { cd: Option<&'a Path>, is_unattended: bool },
}

pub struct Definition<'a> {
    pub name: &'a str,
    pub purpose: Purpose<'a>,
    pub accelerator: Accelerator,
    pub manifest: &'a Manifest,
    /// Holds the kernel and the initrd.
    pub image_folder: &'a Path,
    pub disk: &'a Path,
    pub nvram: &'a Path,
    pub memory_file: &'a Path,
    pub is_memory_read_only: bool,
    pub is_amd_host: bool,
    pub sockets: &'a Sockets,
}

fn text(path: &Path) -> String {
    escape(path.to_string_lossy()).into_owned()
}

/// In a QEMU option a comma is written twice.
fn option(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

fn only_if(condition: bool, xml: &str) -> &str {
    if condition { xml } else { "" }
}

fn cpu(accelerator: Accelerator, is_windows: bool, is_amd_host: bool) -> String {
    // A guest that can run guests of its own reaches much more of the host's kernel.
    let mut withheld = vec!["vmx", "svm"];
    let (mode, model) = match accelerator {
        Accelerator::Kvm => {
            // KVM emulates this Intel register on AMD too, where recent Windows stops at finding it.
            withheld.extend((is_windows && is_amd_host).then_some("arch-capabilities"));
            ("mode='host-model'", "")
        }
        // Windows 11 needs SSE 4.2 and POPCNT.
        Accelerator::Tcg if is_windows => ("check='none'", "<model>Westmere</model>"),
        Accelerator::Tcg => ("check='none'", "<model>qemu64</model>"),
    };
    let withheld: String =
        withheld.iter().map(|name| format!("<feature policy='disable' name='{name}'/>")).collect();
    format!("<cpu {mode}>{model}{withheld}</cpu>")
}

fn domain_type(accelerator: Accelerator) -> &'static str {
    if accelerator == Accelerator::Kvm { "kvm" } else { "qemu" }
}

impl Definition<'_> {
    pub fn to_xml(&self) -> String {
        let Manifest { memory_mib, vcpus, machine, .. } = self.manifest;
        let (is_windows, is_kvm) =
            (machine.kind == MachineKind::Windows, self.accelerator == Accelerator::Kvm);
        let cpu = cpu(self.accelerator, is_windows, self.is_amd_host);
        let features = [
            only_if(!is_kvm, &format!("<tcg><tb-cache unit='MiB'>{TRANSLATION_CACHE_MIB}</tb-cache></tcg>")),
            only_if(is_windows, &format!("<hyperv>{HYPER_V}{}</hyperv>", only_if(is_kvm, HYPER_V_WITH_KVM))),
            only_if(machine.boot == Boot::SecureBoot, "<smm state='on'/>"),
        ]
        .concat();
        let windows = format!(
            "<genid/><clock offset='timezone' timezone='{}'><timer name='rtc' tickpolicy='catchup'/>\
             <timer name='hpet' present='no'/><timer name='hypervclock' present='yes'/></clock>\
             <pm><suspend-to-mem enabled='no'/><suspend-to-disk enabled='no'/></pm>",
            escape(&machine.time_zone)
        );
        // Windows reboots when it finds new hardware, and so do installers.
        let may_reboot = match self.purpose {
            Purpose::Template => machine.boot != Boot::Kernel,
            purpose => matches!(purpose, Purpose::Maintenance { is_unattended: false, .. }),
        };
        format!(
            "<domain type='{kind}' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>{name}</name>
  <memory unit='MiB'>{memory_mib}</memory>
  <vcpu>{vcpus}</vcpu>
  {cpu}{windows}
  <os>{os}</os>
  <features><acpi/><apic/>{features}</features>
  <on_reboot>{on_reboot}</on_reboot>
  <devices>{devices}</devices>
  <qemu:commandline>{arguments}</qemu:commandline>
</domain>",
            kind = domain_type(self.accelerator),
            name = escape(self.name),
            windows = only_if(is_windows, &windows),
            os = self.os(),
            on_reboot = if may_reboot { "restart" } else { "destroy" },
            devices = self.devices(),
            arguments = self.arguments(),
        )
    }

    fn is_q35(&self) -> bool {
        self.manifest.machine.firmware().is_some()
    }

    fn os(&self) -> String {
        let Manifest { machine, keyboard, .. } = self.manifest;
        let boot = match machine.firmware() {
            Some([code, _]) => format!(
                "<loader readonly='yes' type='pflash'{}>{}</loader><nvram>{}</nvram>",
                only_if(machine.boot == Boot::SecureBoot, " secure='yes'"),
                text(&code),
                text(self.nvram)
            ),
            None if machine.boot == Boot::Bios => String::new(),
            None => format!(
                "<kernel>{}</kernel><initrd>{}</initrd><cmdline>{KERNEL_OPTIONS} keyboard={keyboard}{}</cmdline>",
                text(&self.image_folder.join("vmlinuz")),
                text(&self.image_folder.join("initrd")),
                // An emulated processor does not speculate, and the guards against that are slow to emulate.
                only_if(self.accelerator == Accelerator::Tcg, " mitigations=off"),
            ),
        };
        format!("<type arch='x86_64' machine='{}'>hvm</type>{boot}", if self.is_q35() { "q35" } else { "pc" })
    }

    fn devices(&self) -> String {
        let Manifest { machine, screen, .. } = self.manifest;
        let (bus, prefix) = if self.is_q35() { ("sata", "sd") } else { ("ide", "hd") };
        let source = format!("<source mode='bind' path='{}'/>", text(&self.sockets.helper));
        let (target, helper) = match machine.devices {
            Devices::Virtio => (
                "dev='vda' bus='virtio'".to_owned(),
                format!(
                    "<channel type='unix'>{source}<target type='virtio' name='{HELPER_PORT}'/></channel>"
                ),
            ),
            Devices::Emulated => (
                format!("dev='{prefix}a' bus='{bus}'"),
                format!("<serial type='unix'>{source}<target port='1'/></serial>"),
            ),
        };
        let input = match machine.has_virtio_input() {
            true => {
                "<controller type='usb' model='none'/><input type='keyboard' bus='virtio'/><input type='tablet' bus='virtio'/>"
            }
            false => "<controller type='usb' model='piix3-uhci'/><input type='tablet' bus='usb'/>",
        };
        let console = match self.purpose {
            Purpose::Template | Purpose::Maintenance { is_unattended: true, .. } => {
                format!("<serial type='file'><source path='{}'/></serial>", text(&self.sockets.console_log))
            }
            _ => "<serial type='null'/>".to_owned(),
        };
        let cd = match self.purpose {
            Purpose::Maintenance { cd: Some(cd), .. } => format!(
                "<disk type='file' device='cdrom'><driver name='qemu' type='raw'/><source file='{}'/><target dev='{prefix}c' bus='{bus}'/></disk>",
                text(cd)
            ),
            _ => String::new(),
        };
        // A maintenance machine's disk is kept, so its flushes count.
        let cache = if matches!(self.purpose, Purpose::Maintenance { .. }) { "writeback" } else { "unsafe" };
        format!(
            "
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2' cache='{cache}' error_policy='report'/>
      <source file='{disk}'/>
      <target {target}/>
    </disk>
    <video><model type='vga' vram='16384'><resolution x='{width}' y='{height}'/></model></video>
    {cd}{input}{console}{helper}{tpm}
    <memballoon model='none'/>",
            disk = text(self.disk),
            width = screen.width,
            height = screen.height,
            tpm = only_if(machine.tpm, "<tpm model='tpm-tis'><backend type='emulator' version='2.0'/></tpm>"),
        )
    }

    fn arguments(&self) -> String {
        let Manifest { memory_mib, machine, .. } = self.manifest;
        let card = match (machine.devices, machine.kind) {
            // A guest's work goes by the frame, so large ones cost it less.
            (Devices::Virtio, MachineKind::Linux) => "virtio-net-pci,host_mtu=9000",
            (Devices::Virtio, MachineKind::Windows) => "virtio-net-pci",
            (Devices::Emulated, _) => "e1000",
        };
        let bus = if self.is_q35() { "pcie.0" } else { "pci.0" };
        let mut arguments = vec![
            // libvirt has no interface type for raw frames on a unix socket.
            (
                "-netdev",
                format!(
                    "stream,id=wire,server=on,addr.type=unix,addr.path={}",
                    option(&self.sockets.network)
                ),
            ),
            ("-device", format!("{card},netdev=wire,bus={bus},addr=0x10,romfile=")),
            // Nor can it turn off QEMU's key queue, which drops keys and lets clicks overtake them.
            (
                "-vnc",
                format!(
                    "unix:{},key-delay-ms=0,lock-key-sync=off,share=force-shared",
                    option(&self.sockets.vnc)
                ),
            ),
        ];
        let memory = |share| {
            let file = option(self.memory_file);
            [
                (
                    "-object",
                    format!("memory-backend-file,id=ram,size={memory_mib}M,mem-path={file},share={share}"),
                ),
                ("-machine", "memory-backend=ram".to_owned()),
            ]
        };
        match self.purpose {
            Purpose::Template => arguments.extend(memory("on")),
            Purpose::Clone => {
                let share = if self.is_memory_read_only { "off,readonly=on,rom=off" } else { "off" };
                arguments.extend(memory(share).into_iter().chain([("-incoming", "defer".to_owned())]))
            }
            Purpose::Cold => {}
            Purpose::Maintenance { is_unattended, .. } => {
                let job = if is_unattended { "install" } else { "edit" };
                arguments.push(("-smbios", format!("type=1,sku=deskgate-{job}")));
            }
        }
        arguments
            .iter()
            .map(|(flag, value)| format!("<qemu:arg value='{flag}'/><qemu:arg value='{}'/>", escape(value)))
            .collect()
    }
}

/// A machine with no disk. A kernel's first words on `console_log` show that it runs.
pub fn bare_machine(
    name: &str,
    accelerator: Accelerator,
    kernel: Option<&Path>,
    console_log: &Path,
) -> String {
    let boot = |kernel| {
        format!("<kernel>{}</kernel><cmdline>console=ttyS0 earlyprintk=serial</cmdline>", text(kernel))
    };
    format!(
        "<domain type='{}'>
  <name>{}</name>
  <memory unit='MiB'>256</memory>
  {}
  <os><type arch='x86_64' machine='pc'>hvm</type>{}</os>
  <devices><serial type='file'><source path='{}'/></serial></devices>
</domain>",
        domain_type(accelerator),
        escape(name),
        cpu(accelerator, false, false),
        kernel.map(boot).unwrap_or_default(),
        text(console_log),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_windows_under_kvm_on_amd_loses_the_intel_register() {
        let loses = |accelerator, is_windows, is_amd| {
            cpu(accelerator, is_windows, is_amd).contains("arch-capabilities")
        };
        assert!(loses(Accelerator::Kvm, true, true));
        assert!(!loses(Accelerator::Kvm, true, false) && !loses(Accelerator::Kvm, false, true));
    }

    #[test]
    fn a_path_stays_one_value_in_xml_and_in_qemu_options() {
        let manifest = Manifest::parse(
            "memory_mib = 256\nvcpus = 1\nscreen = { width = 640, height = 480 }\nmachine.boot = 'uefi'",
        )
        .unwrap();
        let odd = Path::new("/a'<b>,share=on");
        let sockets = Sockets::new(Path::new("/s"), Path::new("/r"), "x");
        let (purpose, accelerator) = (Purpose::Clone, Accelerator::Tcg);
        let xml = Definition {
            name: "x",
            purpose,
            accelerator,
            manifest: &manifest,
            image_folder: odd,
            disk: odd,
            nvram: odd,
            memory_file: odd,
            is_memory_read_only: false,
            is_amd_host: false,
            sockets: &sockets,
        }
        .to_xml();
        assert!(xml.contains("mem-path=/a&apos;&lt;b&gt;,,share=on,share=off'"), "{xml}");
        assert!(!xml.contains("<b>"), "{xml}");
    }
}
