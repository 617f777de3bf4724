//! Files in and out of the guest.

use anyhow::Result;
use deskgate_api::{EventKind, FileInfo};

use super::Session;
use crate::http::Problem;

fn describe(name: &str, content: &[u8]) -> FileInfo {
    FileInfo { name: name.to_owned(), bytes: content.len() as u64, blake3: blake3::hash(content).to_string() }
}

impl Session<'_> {
    pub(super) async fn put_file(
        &mut self,
        name: String,
        content: Vec<u8>,
    ) -> Result<Result<FileInfo, Problem>> {
        if let Some(approval) = self.desk.waiting_for() {
            return Ok(Err(Problem::conflict(format!("the session is waiting for approval {approval}"))));
        }
        let permit = match self.desk.profile.permit_put(name, content) {
            Ok(permit) => permit,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        *self.desk.pass() = None;
        let file = describe(permit.name(), permit.content());
        self.desk.recorder.commit(EventKind::FilePut(file.clone())).await?;
        Ok(self
            .desk
            .serving(self.guest.helper.put_file(&permit))
            .await?
            .map(|()| file)
            .map_err(Problem::from))
    }

    pub(super) async fn get_file(&mut self, name: String) -> Result<Result<Vec<u8>, Problem>> {
        if let Err(refusal) = self.desk.profile.check_get(&name) {
            return Ok(Err(refusal.into()));
        }
        let limit = self.desk.profile.file_limit_bytes();
        let content = self.desk.serving(self.guest.helper.get_file(&name, limit)).await?;
        if let Ok(content) = &content {
            self.desk.recorder.commit(EventKind::FileFetched(describe(&name, content))).await?;
        }
        Ok(content.map_err(Problem::from))
    }
}
