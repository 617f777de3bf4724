//! Logging off before the VM goes.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use deskgate_api::{AlertCause, EventKind};
use deskgate_gate::profile::SetupStep;
use deskgate_gate::screen::Ruling;

use super::Session;

/// For an approved request that is still on its way.
const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(10);

impl Session<'_> {
    pub(super) async fn tear_down(&mut self) -> Result<()> {
        self.desk.withdraw_all().await?;
        self.desk.collect_answers(LAST_ANSWER_LIMIT).await?;
        let profile = self.desk.profile.clone();
        let seconds = profile.limits.teardown_seconds.0;
        if profile.teardown.is_empty() {
            return Ok(());
        }
        let steps = async {
            if *self.desk.is_frozen.borrow() || self.guest.screen.is_closed() {
                bail!("the VM is frozen or gone");
            }
            self.desk.is_agents_turn = false;
            self.desk.serving(self.guest.input.deliver(self.gate.release_keys())).await??;
            self.let_go().await?;
            for step in profile.teardown.iter().map(toml::Spanned::get_ref) {
                self.desk.recorder.commit(EventKind::TearDown { step: step.to_string() }).await?;
                self.tear_down_step(step).await.map_err(|error| anyhow!("{step}: {error:#}"))?;
            }
            self.desk.serving(self.guest.view.settle(self.settle_limit())).await.map(drop)
        };
        let done = tokio::time::timeout(Duration::from_secs(seconds.into()), steps).await;
        match done.unwrap_or_else(|_| Err(anyhow!("not done after {seconds} s"))) {
            Ok(()) => Ok(()),
            Err(error) => {
                self.desk.alert(AlertCause::LogoutFailed, format!("the tear-down failed: {error:#}")).await
            }
        }
    }

    /// Unlike a set-up, it meets whatever screen the agent has left, where Enter might post. So it is judged.
    async fn tear_down_step(&mut self, step: &SetupStep) -> Result<()> {
        let Some(action) = self.action_for(step).await? else { return Ok(()) };
        for step in self.gate.plan(&action, self.guest.screen.size()).map_err(anyhow::Error::msg)? {
            let looks = self.gate.has_rules();
            self.place_edit(&step).await?;
            let target = if looks { self.desk.serving(self.guest.target_of(&step)).await? } else { None };
            match self.judge(step, target.as_ref(), false, looks).await? {
                (Ruling::Allow(permit), _) => self.desk.serving(self.guest.input.deliver(permit)).await??,
                (_, judgement) => bail!("the gate does not allow it: {}", judgement.reason),
            }
        }
        Ok(self.desk.serving(self.guest.input.confirm()).await??)
    }
}
