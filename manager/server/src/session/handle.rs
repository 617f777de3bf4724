//! A live session, as the HTTP layer and the manager hold it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use deskgate_api::{AlertCause, ScreenshotSettings, Session};
use deskgate_gate::profile::Profile;
use deskgate_session::{Command, Ending, Error};
use tokio_util::sync::CancellationToken;

use super::limits::{RateError, Usage};
use super::view::{View, ViewError};

#[derive(Clone)]
pub struct Handle {
    pub profile: Arc<Profile>,
    /// Approvals that a model was told to wait for, until it has been told how they ended.
    pub unreported_approvals: Arc<Mutex<BTreeSet<String>>>,
    pub usage: Arc<Usage>,
    /// The last outline that each caller was given.
    pub outlines: Arc<Mutex<HashMap<String, Vec<String>>>>,
    pub(super) session: deskgate_session::Handle,
    pub(super) view: Arc<OnceLock<View>>,
    pub(super) screenshots: Arc<OnceLock<ScreenshotSettings>>,
    /// It is cancelled once the session has its VM.
    pub(super) booting: CancellationToken,
    /// It is cancelled once the session has its task, and its time limits count from then.
    pub(super) standing_by: CancellationToken,
    /// Cancelling it ends the session without its tear-down.
    pub(super) aborting: CancellationToken,
}

impl std::ops::Deref for Handle {
    type Target = deskgate_session::Handle;

    fn deref(&self) -> &Self::Target {
        &self.session
    }
}

impl Handle {
    pub fn view(&self) -> Result<&View, ViewError> {
        self.view.get().ok_or(ViewError::NoScreen)
    }

    pub(crate) fn begin_task(&self, session: &Session) {
        let _ = self.screenshots.set(session.screenshots);
        self.usage.touch();
        self.standing_by.cancel();
    }

    pub fn count_actions(
        &self,
        count: usize,
        call: &Option<(String, blake3::Hash)>,
    ) -> Result<(), RateError> {
        self.usage.count_actions(count, call).inspect_err(|error| {
            if let RateError::TooFast { .. } = error {
                self.alert(AlertCause::LimitReached, format!("actions were refused: {error}"));
            }
        })
    }

    pub async fn take_over(&self, by: String) -> Result<(), Error> {
        self.ask(|reply| Command::TakeOver { by, reply }).await
    }

    pub fn open_approvals(&self) -> usize {
        self.status().borrow().open_approvals
    }

    /// Destroys the VM without waiting for the database.
    pub fn abort(&self, reason: &str) {
        self.begin_end(Ending::because(reason));
        self.aborting.cancel();
    }

    /// Returns once the recording is sealed.
    pub async fn end(&self, reason: String) {
        self.begin_end(Ending::deliberate(reason));
        self.until_ended().await;
    }
}
