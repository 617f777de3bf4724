//! KVM or software emulation, and the processor that either runs on.

use std::sync::LazyLock;
use std::time::Instant;

use anyhow::{Result, anyhow};

/// The first processor's entry.
static PROCESSOR: LazyLock<String> = LazyLock::new(|| {
    let all = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    all.split("\n\n").next().unwrap_or_default().to_owned()
});

/// A line of `/proc/cpuinfo`.
pub(crate) fn processor(key: &str) -> &'static str {
    let mut lines = PROCESSOR.lines().filter_map(|line| line.split_once(':'));
    lines.find(|(name, _)| name.trim() == key).map_or("", |(_, value)| value.trim())
}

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
}

#[derive(Clone, Default)]
pub(crate) enum KvmState {
    #[default]
    Untried,
    Works,
    Unusable {
        cause: String,
        next_try: Instant,
    },
}
