//! KVM or software emulation.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::QemuUser;

deskgate_api::named_enum! {
    Accelerator {
        Kvm = "kvm",
        Tcg = "tcg",
    }
}

impl Accelerator {
    /// What `DESKGATE_ACCELERATOR` insists on.
    pub(crate) fn from_environment() -> Result<Option<Self>> {
        let setting = std::env::var("DESKGATE_ACCELERATOR").ok().filter(|value| !value.is_empty());
        setting
            .map(|value| value.parse().map_err(|error| anyhow!("DESKGATE_ACCELERATOR: {error}")))
            .transpose()
    }

    /// Why KVM is not even worth trying. `None` proves nothing: only a kernel that boots does.
    pub async fn kvm_obstacle(user: &QemuUser) -> Option<String> {
        let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let device = Path::new("/dev/kvm");
        if !cpu.split_whitespace().any(|flag| flag == "vmx" || flag == "svm") {
            Some("the processor shows no vmx or svm flag; enable virtualisation in the firmware, or nesting in the outer VM".into())
        } else if !device.exists() {
            Some("there is no /dev/kvm; load kvm_intel or kvm_amd".into())
        } else if !user.passes("-w", device).await {
            Some(format!("/dev/kvm is closed to {}; add that user to the group kvm", user.name()))
        } else {
            None
        }
    }
}
