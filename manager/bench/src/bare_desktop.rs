//! Input straight over VNC, with no gate and no recorder.

use std::path::Path;

use anyhow::{Context, Result};
use deskgate_api::Action;
use deskgate_desktop::{Helper, InputDriver, Screen};
use deskgate_gate::screen::ScreenGate;

pub struct BareDesktop {
    pub helper: Helper,
    pub screen: Screen,
    input: InputDriver,
}

impl BareDesktop {
    pub async fn connect(vnc: &Path, helper: Helper) -> Result<Self> {
        let (screen, input) = deskgate_desktop::connect(vnc, helper.clone()).await?;
        Ok(Self { helper, screen, input })
    }

    /// Returns once the input has arrived.
    pub async fn send(&mut self, action: &Action) -> Result<()> {
        let mut gate = ScreenGate::new(None);
        for step in gate.plan(action, self.screen.size()).map_err(anyhow::Error::msg)? {
            self.input.deliver(gate.permit_setup(step).context("the set-up is over")?).await?;
        }
        Ok(self.input.confirm().await?)
    }

    /// Returns once the screen shows the key.
    pub async fn answer_a_key(&mut self) -> Result<()> {
        let before = self.screen.frame();
        self.send(&Action::key("x")).await?;
        while self.screen.frame() == before {
            self.screen.changed().await.context("the VM has stopped")?;
        }
        Ok(())
    }
}
