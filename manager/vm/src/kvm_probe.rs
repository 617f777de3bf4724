//! Whether KVM works. Emulation is chosen only for a named cause, and KVM is tried again later.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::accelerator::{KvmState, processor};
use crate::{Accelerator, Hypervisor, Image, domain_xml};

/// What a kernel may use without a word on its console. A busy host gives less time, not more.
const MAX_SILENT_PROCESSOR_TIME: Duration = Duration::from_secs(120);
/// A machine that gets no processor time at all for this long has halted.
const MAX_HALT: Duration = Duration::from_secs(120);
const MIN_TIME_TO_NEXT_TRY: Duration = Duration::from_secs(30);

/// Whether a machine that is starting still gets anywhere.
struct Progress {
    console_bytes: usize,
    /// Its processor time when the console last grew.
    silent_since: Duration,
    /// Its processor time, and when that last grew.
    last_ran: (Duration, Instant),
}

impl Progress {
    fn new(now: Instant) -> Self {
        Self { console_bytes: 0, silent_since: Duration::ZERO, last_ran: (Duration::ZERO, now) }
    }

    fn check(&mut self, console_bytes: usize, processor_time: Duration, now: Instant) -> Result<()> {
        if console_bytes > self.console_bytes {
            (self.console_bytes, self.silent_since) = (console_bytes, processor_time);
        }
        if processor_time > self.last_ran.0 {
            self.last_ran = (processor_time, now);
        }
        let (silent, halted) = (processor_time.saturating_sub(self.silent_since), now - self.last_ran.1);
        ensure!(
            silent < MAX_SILENT_PROCESSOR_TIME,
            "a kernel ran under KVM for {silent:.0?} without starting"
        );
        ensure!(halted < MAX_HALT, "a kernel halted under KVM before it had started");
        Ok(())
    }
}

impl Hypervisor {
    /// KVM if a kernel starts under it, and otherwise TCG. The kernel is that of `image`, or of any other.
    pub async fn accelerator(&self, image: Option<&Image>) -> Result<Accelerator> {
        let insisted = Accelerator::from_environment()?;
        let _trying = self.trying_kvm.lock().await;
        let (earlier, began) = (self.kvm.borrow().clone(), Instant::now());
        let tried = match &earlier {
            KvmState::Works => Ok(()),
            KvmState::Unusable { next_try, .. } if began < *next_try => return Ok(Accelerator::Tcg),
            _ if insisted == Some(Accelerator::Tcg) => Err(anyhow!("DESKGATE_ACCELERATOR is tcg")),
            _ => self.try_kvm(image).await,
        };
        let Err(cause) = tried.map_err(|error| format!("{error:#}")) else {
            self.kvm.send_replace(KvmState::Works);
            return Ok(Accelerator::Kvm);
        };
        ensure!(insisted != Some(Accelerator::Kvm), "DESKGATE_ACCELERATOR is kvm, but {cause}");
        if insisted.is_none() && matches!(earlier, KvmState::Untried) {
            tracing::warn!("guests run under software emulation (TCG), many times slower than KVM: {cause}");
        }
        // Sessions wait for a try, so tries may take up only a small part of the time.
        let next_try = Instant::now() + MIN_TIME_TO_NEXT_TRY.max(began.elapsed() * 20);
        self.kvm.send_replace(KvmState::Unusable { cause, next_try });
        Ok(Accelerator::Tcg)
    }

    /// Why the latest machine was emulated, if it was.
    pub fn cause_of_emulation(&self) -> Option<String> {
        if let KvmState::Unusable { cause, .. } = &*self.kvm.borrow() { Some(cause.clone()) } else { None }
    }

    async fn try_kvm(&self, image: Option<&Image>) -> Result<()> {
        ensure!(
            processor("flags").split(' ').any(|flag| flag == "vmx" || flag == "svm"),
            "the processor shows no vmx or svm flag; enable virtualisation in the firmware, or nesting in the outer VM"
        );
        // The service itself sees no devices.
        ensure!(Path::new("/sys/class/misc/kvm").exists(), "there is no /dev/kvm; load kvm_intel or kvm_amd");
        ensure!(
            self.connection().await?.offers_kvm().await?,
            "/dev/kvm is closed to {}; add that user to the group kvm, and let the group use the device",
            self.user.name
        );
        let images = image.cloned().into_iter().chain(Image::list(&self.home));
        let kernel = images.map(|image| image.folder.join("vmlinuz")).find(|kernel| kernel.exists());
        self.start_bare_machine(Accelerator::Kvm, kernel.as_deref()).await
    }

    /// Runs a machine that has no disk. Some hosts run firmware under KVM, yet never start a `kernel`.
    pub async fn start_bare_machine(&self, accelerator: Accelerator, kernel: Option<&Path>) -> Result<()> {
        let name = crate::hypervisor::unique_name("probe");
        let mut machine = self.empty_machine(&name).await?;
        let log = machine.sockets.console_log.clone();
        self.create_for_qemu(&log)?;
        let xml = domain_xml::bare_machine(&name, accelerator, kernel, &log);
        machine.domain = Some(self.connection().await?.create_paused(xml).await?);
        machine.resume().await?;
        let mut progress = Progress::new(Instant::now());
        loop {
            let console = tokio::fs::read(&log).await?;
            if kernel.is_none() || String::from_utf8_lossy(&console).contains("Linux version") {
                return Ok(());
            }
            progress.check(console.len(), machine.domain().processor_time().await?, Instant::now())?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which the probe gives up, if it does within an hour. `at` gives the console's bytes and
    /// the processor's milliseconds.
    fn gives_up(at: impl Fn(u64) -> (usize, u64)) -> Option<u64> {
        let start = Instant::now();
        let mut progress = Progress::new(start);
        (1..3600).find(|second| {
            let ((bytes, ran), now) = (at(*second), start + Duration::from_secs(*second));
            progress.check(bytes, Duration::from_millis(ran), now).is_err()
        })
    }

    #[test]
    fn a_probe_outlasts_a_busy_host_but_not_a_kernel_that_spins_or_halts() {
        assert_eq!(gives_up(|second| (0, second * 10)), None, "starved");
        assert_eq!(gives_up(|second| (second as usize / 100, second * 1000)), None, "slow");
        assert_eq!(gives_up(|second| (0, second * 1000)), Some(120), "spinning");
        assert_eq!(gives_up(|second| (0, second.min(5) * 1000)), Some(125), "halted");
    }
}
