//! Where a session is in its life. Approvals and a pass exist only while it runs.
//!
//! ```text
//! setting up ──▶ running ◀──▶ frozen        (any of them) ──▶ ending
//! ```

use deskgate_api::Timestamp;
use deskgate_gate::pass::Pass;

use super::inbox::{Held, Inbox};
use crate::Ending;

pub enum Phase {
    SettingUp {
        /// A standby session has run its set-up steps. It waits for a task, or refreshes its screen for one.
        is_logged_in: bool,
    },
    Running {
        inbox: Inbox,
        grant: Option<Box<Grant>>,
    },
    /// The wire is cut at once, and the VM is paused when no input is on its way to it.
    Frozen {
        is_paused: bool,
    },
    Ending {
        cause: Ending,
        tear_down: TearDown,
        was_frozen: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TearDown {
    Due,
    /// It is due, but a frozen guest cannot run it.
    Impossible,
    /// It has begun, or the set-up never finished.
    NotDue,
}

/// The pass that an approved step earned.
pub struct Grant {
    pub approval: String,
    pub pass: Pass,
    pub ends: Timestamp,
}

impl Phase {
    pub fn running() -> Self {
        Self::Running { inbox: Inbox::default(), grant: None }
    }

    pub fn is_frozen(&self) -> bool {
        matches!(self, Self::Frozen { .. })
    }

    /// A session that ends while it is frozen stays cut off.
    pub fn is_wire_cut(&self) -> bool {
        matches!(self, Self::Frozen { .. } | Self::Ending { was_frozen: true, .. })
    }

    pub fn inbox(&mut self) -> Option<&mut Inbox> {
        if let Self::Running { inbox, .. } = self { Some(inbox) } else { None }
    }

    pub fn open_approvals(&self) -> impl Iterator<Item = &Held> {
        let inbox = if let Self::Running { inbox, .. } = self { Some(inbox) } else { None };
        inbox.into_iter().flat_map(Inbox::iter)
    }

    pub fn held(&self, id: &str) -> Option<&Held> {
        self.open_approvals().find(|held| held.approval.id == id)
    }

    pub fn held_mut(&mut self, id: &str) -> Option<&mut Held> {
        self.inbox()?.get_mut(id)
    }

    pub fn grant(&self) -> Option<&Grant> {
        if let Self::Running { grant, .. } = self { grant.as_deref() } else { None }
    }

    pub fn pass(&self) -> Option<&Pass> {
        self.grant().map(|grant| &grant.pass)
    }

    /// The only way to give or end a pass. It returns the one before.
    pub fn replace_grant(&mut self, new: Option<Grant>) -> Option<Grant> {
        let Self::Running { grant, .. } = self else { return None };
        std::mem::replace(grant, new.map(Box::new)).map(|old| *old)
    }

    /// Lets the gate use up the pass's follow-ups, or end it.
    pub fn with_pass<T>(&mut self, use_it: impl FnOnce(&mut Option<Pass>) -> T) -> T {
        let Some(Grant { approval, pass, ends }) = self.replace_grant(None) else { return use_it(&mut None) };
        let mut pass = Some(pass);
        let used = use_it(&mut pass);
        self.replace_grant(pass.map(|pass| Grant { approval, pass, ends }));
        used
    }
}
