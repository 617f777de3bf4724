//! Parked approvals. They have no session to keep their changes in order, so the row's lock does.

use deskgate_api::{Approval, Lapse};
use sqlx::AnyConnection;

use crate::rows::wake_job_of;
use crate::{Result, Store, approvals};

impl Store {
    /// Stores what `change` makes of it, unless that refuses.
    pub async fn amend_parked<E>(
        &self,
        id: &str,
        change: impl FnOnce(Approval) -> std::result::Result<Approval, E>,
    ) -> Result<std::result::Result<Approval, E>> {
        let mut transaction = self.pool.begin().await?;
        let stored = approvals::lock(&mut transaction, id).await?;
        let (from, changed) = (stored.state, change(stored));
        if let Ok(approval) = &changed {
            self.write_approval(&mut transaction, approval, from).await?;
            wake_job_of(&mut transaction, &approval.session).await?;
            transaction.commit().await?;
        }
        Ok(changed)
    }

    /// Does nothing if it has been rejected or used.
    pub(crate) async fn let_lapse(&self, database: &mut AnyConnection, lapse: &Lapse) -> Result<()> {
        let stored = approvals::lock(database, &lapse.approval).await?;
        if stored.awaits_use() {
            let (from, Lapse { state, reason, replaced_by, .. }) = (stored.state, lapse.clone());
            let lapsed = Approval { state, reason: Some(reason), replaced_by, closed: None, ..stored };
            self.write_approval(database, &lapsed, from).await?;
        }
        Ok(())
    }
}
