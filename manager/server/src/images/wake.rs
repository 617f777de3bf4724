//! Waking a clone, whose clock and random numbers are still those of its template.

use anyhow::{Context, Result};
use deskgate_api::Timestamp;
use deskgate_desktop::{Helper, InputDriver, Screen};
use deskgate_gate::profile::Profile;
use deskgate_vm::{HelperKind, Machine, Template};

use super::boot::switch_on_with;
use crate::home::random_bytes;

const DEFAULT_PROCESSES: u32 = 2048;

/// What a new clone needs, whichever session it goes to.
pub async fn wake_clone(
    machine: &Machine,
    template: &Template,
    profile: &Profile,
) -> Result<(Helper, Screen, InputDriver)> {
    switch_on_with(machine, &template.image, async |helper| prepare(helper, template, profile).await).await
}

pub async fn prepare(helper: &Helper, template: &Template, profile: &Profile) -> Result<()> {
    set_clock(helper).await?;
    let limited = helper.limit(profile.limits.processes.map_or(DEFAULT_PROCESSES, |limit| limit.0)).await;
    // Only the Linux helper can limit processes.
    let cannot = template.image.manifest.helper == HelperKind::Windows || !helper.is_present();
    if cannot && profile.limits.processes.is_none() {
        Ok(())
    } else {
        limited.context("cannot limit the guest's processes")
    }
}

/// It also reseeds the guest's random numbers.
pub async fn set_clock(helper: &Helper) -> Result<()> {
    if !helper.is_present() {
        return Ok(());
    }
    let woken = helper.wake(Timestamp::now().as_millisecond(), random_bytes()?).await;
    woken.context("cannot set the guest's clock and randomness")
}
