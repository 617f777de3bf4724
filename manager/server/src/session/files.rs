//! Files in and out of the guest.

use std::collections::HashMap;

use anyhow::Result;
use deskgate_api::{
    Approval, EventKind, Evidence, FieldChange, FileInfo, Files, ListedFile, Source, Verdict,
};
use deskgate_gate::files::{Inputs, describe};

use super::Session;
use super::desk::{Held, Obstacle, What};
use super::takeover::locked_out;
use crate::http::Problem;

#[derive(Default)]
pub(super) struct Ledger {
    inputs: Inputs,
    /// By name and hash: a decision covers only the bytes that the reviewer could see.
    decided: HashMap<(String, String), Result<(), Problem>>,
}

impl Ledger {
    pub fn release(&mut self, approval: &Approval) {
        self.note(approval, Ok(()));
    }

    pub fn refuse(&mut self, approval: &Approval) {
        let because = approval.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let detail = format!("this file may not leave; approval {} was rejected{because}", approval.id);
        self.note(approval, Err(Problem::forbidden(detail).about(approval.id.clone())));
    }

    fn note(&mut self, approval: &Approval, decision: Result<(), Problem>) {
        if let Some(file) = approval.evidence.file.clone() {
            self.decided.insert((file.name, file.blake3), decision);
        }
    }
}

impl Session<'_> {
    pub(super) async fn put_file(
        &mut self,
        name: String,
        content: Vec<u8>,
    ) -> Result<Result<FileInfo, Problem>> {
        if let Some(person) = &self.desk.inbox.driver {
            return Ok(Err(Problem::conflict(locked_out(person))));
        } else if let Some(Obstacle::Approval(approval)) = self.desk.obstacle() {
            return Ok(Err(Problem::waiting("the session", approval)));
        }
        let permit = match self.desk.profile.permit_put(name, content, &self.files.inputs) {
            Ok(permit) => permit,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        *self.desk.pass() = None;
        self.desk.recorder.commit(EventKind::FilePut(permit.info().clone())).await?;
        // Even if the copy fails, the guest may have seen it.
        self.files.inputs.add(permit.info());
        let copied = self.desk.serving(self.guest.helper.put_file(&permit)).await?;
        Ok(copied.map(|()| permit.info().clone()).map_err(Problem::from))
    }

    pub(super) async fn list_files(&mut self) -> Result<Result<Files, Problem>> {
        let results = match self.desk.profile.files.get {
            Verdict::Deny => Ok(Vec::new()),
            _ => self.desk.serving(self.guest.helper.list_files()).await?,
        };
        Ok(results.map_err(Problem::from).map(|results| Files {
            inputs: self.files.inputs.list(),
            inputs_blake3: self.files.inputs.blake3(),
            results: results.into_iter().map(|(name, bytes)| ListedFile { name, bytes }).collect(),
        }))
    }

    pub(super) async fn get_file(&mut self, name: String) -> Result<Result<Vec<u8>, Problem>> {
        if let Some(person) = &self.desk.inbox.driver {
            return Ok(Err(Problem::conflict(locked_out(person))));
        } else if let Err(refusal) = self.desk.profile.check_get(&name) {
            return Ok(Err(refusal.into()));
        }
        let limit = self.desk.profile.file_limit_bytes();
        let content = match self.desk.serving(self.guest.helper.get_file(&name, limit)).await? {
            Ok(content) => content,
            Err(error) => return Ok(Err(error.into())),
        };
        if let Err(frozen) = self.guest.view.refuse_if_frozen() {
            return Ok(Err(frozen));
        }
        let file = describe(name, &content);
        if self.desk.profile.files.get == Verdict::Hold {
            match self.files.decided.get(&(file.name.clone(), file.blake3.clone())) {
                Some(Ok(())) => {}
                Some(Err(rejection)) => return Ok(Err(rejection.clone())),
                None => return self.hold_file(file, content).await.map(Err),
            }
        }
        self.desk.recorder.commit(EventKind::FileFetched(file)).await?;
        Ok(Ok(content))
    }

    /// The evidence holds none of the content, since the agent can read its own approvals.
    async fn hold_file(&mut self, file: FileInfo, content: Vec<u8>) -> Result<Problem> {
        if let Some(held) =
            self.desk.inbox.all().find(|held| held.approval.evidence.file.as_ref() == Some(&file))
        {
            return Ok(Problem::waiting("the file", held.approval.id.clone()));
        }
        if let Some(other) = self.desk.inbox.all().find(|held| !matches!(held.what, What::File(_))) {
            return Ok(Problem::waiting("the session", other.approval.id.clone()));
        }
        let field = |(label, value)| FieldChange::new(label, None, Some(value), Source::File);
        let mut evidence = Evidence {
            summary: format!("Let the file “{}” leave the desktop", file.name),
            rule: "results leave only with an approval".into(),
            reviewers: 1,
            fields: [("Bytes", file.bytes.to_string()), ("BLAKE3", file.blake3.clone())].map(field).into(),
            now: Some(self.desk.recorder.snapshot(&self.guest.screen).await?.reference()),
            file: Some(file),
            ..Evidence::default()
        };
        self.desk.add_history(&mut evidence, &[]).await?;
        let Ok(id) = self.desk.open_approval(What::File(content), evidence.clone()).await? else {
            return Ok(Problem::conflict("too many approvals are open"));
        };
        self.desk.publish(&id, evidence, Vec::new()).await?;
        Ok(Problem::waiting("the file", id))
    }

    pub(super) fn held_file(&self, approval: &str) -> Result<Vec<u8>, Problem> {
        match self.desk.inbox.held(approval) {
            Some(Held { what: What::File(content), .. }) => Ok(content.clone()),
            _ => Err(Problem::not_found("the approval holds no file, or no longer")),
        }
    }
}
