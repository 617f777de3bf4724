//! An image folder's `image.toml`. `docs/images.md` describes each key.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_api::{Size, named_enum};
use deskgate_gate::layout::Layout;
use deskgate_gate::profile::{Parsed, RoleName, decode_text};
use serde::{Deserialize, Serialize};

const MAX_MANIFEST_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub memory_mib: u32,
    pub vcpus: u32,
    pub screen: Size,
    #[serde(default, deserialize_with = "layout")]
    pub keyboard: Layout,
    #[serde(default)]
    pub packages: Vec<String>,
    /// Patterns for what the image tries to reach by itself, such as `dns time.example`.
    #[serde(default)]
    pub known_noise: Vec<String>,
    #[serde(default)]
    pub ready: Ready,
    #[serde(default = "HelperKind::usual", deserialize_with = "parsed")]
    pub helper: HelperKind,
    #[serde(default)]
    pub machine: MachineSettings,
}

/// What shows once the application is up. With none of it, a screen that stays still.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ready {
    pub role: Option<String>,
    pub name: Option<String>,
    /// Read from the pixels.
    pub text: Option<String>,
}

named_enum! {
    HelperKind {
        Linux = "linux",
        /// In an image that deskgate builds, under Wine.
        Windows = "windows",
        Absent = "none",
    }
}

impl HelperKind {
    fn usual() -> Self {
        Self::Linux
    }
}

named_enum! {
    MachineKind {
        Linux = "linux",
        Windows = "windows",
    }
}

named_enum! {
    Boot {
        /// QEMU loads the kernel, with no boot loader.
        Kernel = "kernel",
        Bios = "bios",
        Uefi = "uefi",
        SecureBoot = "secure-boot",
    }
}

named_enum! {
    Devices {
        Virtio = "virtio",
        Emulated = "emulated",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MachineSettings {
    #[serde(deserialize_with = "parsed")]
    pub kind: MachineKind,
    #[serde(deserialize_with = "parsed")]
    pub boot: Boot,
    #[serde(deserialize_with = "parsed")]
    pub devices: Devices,
    pub tpm: bool,
    /// Of a Windows machine's hardware clock.
    #[serde(deserialize_with = "parsed")]
    pub time_zone: String,
}

impl Default for MachineSettings {
    fn default() -> Self {
        Self {
            kind: MachineKind::Linux,
            boot: Boot::Kernel,
            devices: Devices::Virtio,
            tpm: false,
            time_zone: "UTC".into(),
        }
    }
}

impl MachineSettings {
    /// The firmware's code, and the variables that a new machine starts with.
    pub(crate) fn firmware(&self) -> Option<[PathBuf; 2]> {
        let keys = match self.boot {
            Boot::Kernel | Boot::Bios => return None,
            Boot::Uefi => "",
            Boot::SecureBoot => ".ms",
        };
        Some(["CODE", "VARS"].map(|part| format!("/usr/share/OVMF/OVMF_{part}_4M{keys}.fd").into()))
    }

    /// Otherwise it has a PS/2 keyboard and a USB tablet, which need no driver.
    pub fn has_virtio_input(&self) -> bool {
        self.kind == MachineKind::Linux && self.devices == Devices::Virtio
    }

    /// Names what the host lacks for this machine.
    pub(crate) fn check_host(&self) -> Result<()> {
        for file in self.firmware().into_iter().flatten() {
            ensure!(file.exists(), "a UEFI machine needs {}; apt install ovmf", file.display());
        }
        let has_tpm = || crate::process::find_program("swtpm_setup").is_some();
        ensure!(!self.tpm || has_tpm(), "a machine with a TPM needs swtpm; apt install swtpm swtpm-tools");
        Ok(())
    }
}

fn parsed<'de, T: FromStr<Err: Display>, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Parsed::deserialize(deserializer)?.0)
}

fn layout<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Layout, D::Error> {
    match parsed::<String, _>(deserializer)? {
        name if name.eq_ignore_ascii_case("uk") => Ok(Layout::Uk),
        name => name.parse().map_err(serde::de::Error::custom),
    }
}

impl Manifest {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut manifest: Self = deskgate_gate::profile::parse_toml(text)?;
        manifest.packages.iter_mut().for_each(|name| *name = name.trim().to_lowercase());
        let Self { screen: Size { width, height }, machine, ready, .. } = &manifest;
        ensure!((256..=65536).contains(&manifest.memory_mib), "memory_mib must be from 256 to 65536");
        ensure!((1..=16).contains(&manifest.vcpus), "vcpus must be from 1 to 16");
        ensure!(
            (640..=2048).contains(width) && (480..=1536).contains(height),
            "the screen must be from 640x480 to 2048x1536"
        );
        ensure!(
            width % 16 == 0,
            "the screen's width must be a multiple of 16, or QEMU pads it and clicks drift"
        );
        ready
            .role
            .iter()
            .try_for_each(|role| role.trim().parse::<RoleName>().map(drop))
            .map_err(|error| anyhow!(error))?;
        ensure!(
            manifest.helper != HelperKind::Absent || (ready.role.is_none() && ready.name.is_none()),
            "without a helper there are no controls; give `ready` a `text` that shows on the screen"
        );
        ensure!(
            machine.boot != Boot::Kernel || (machine.has_virtio_input() && !machine.tpm),
            "this machine needs firmware; set `boot` to bios, uefi or secure-boot"
        );
        let is_zone = |zone: &str| {
            zone.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/_+-".contains(&byte))
                && Path::new(&format!("/usr/share/zoneinfo/{zone}")).is_file()
        };
        ensure!(
            machine.time_zone == "UTC" || is_zone(&machine.time_zone),
            "{:?} is not a time zone such as \"Europe/Berlin\"",
            machine.time_zone
        );
        Ok(manifest)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("image.toml");
        let read = || {
            ensure!(std::fs::metadata(&path)?.len() <= MAX_MANIFEST_BYTES, "a manifest is limited to 64 KiB");
            Self::parse(&decode_text(&std::fs::read(&path)?).map_err(|mistake| anyhow!("{mistake}"))?)
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_cannot_work_together_are_refused_by_name() {
        let parse = |more| {
            Manifest::parse(&format!(
                "memory_mib = 256\nvcpus = 1\nscreen = {{ width = 640, height = 480 }}\n{more}"
            ))
        };
        for (more, cause) in [
            ("machine.kind = 'windows'", "needs firmware"),
            ("machine.tpm = true", "needs firmware"),
            ("helper = 'none'\nready.role = 'button'", "without a helper"),
            ("ready.role = 'knob'", "not a role"),
            ("machine.time_zone = '../../../etc/passwd'", "not a time zone"),
        ] {
            assert!(parse(more).unwrap_err().to_string().contains(cause), "{more}");
        }
        let machine = parse("machine = { kind = ' Windows', boot = 'UEFI', time_zone = 'Europe/Berlin' }")
            .unwrap()
            .machine;
        assert_eq!((machine.kind, machine.boot), (MachineKind::Windows, Boot::Uefi));
    }
}
