//! The files that the guest says it has written.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Result;
use deskgate_api::{EventKind, ListedFile, Source};
use deskgate_desktop::HelperError;
use deskgate_gate::wire::Redactor;
use tokio::time::{Instant, sleep, timeout};

use super::View;

const ASK_EVERY: Duration = Duration::from_secs(2);
const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(2);
/// A log is written all the time, and would fill the recording.
const SAME_FILE_EVERY: Duration = Duration::from_secs(60);
const MAX_FILES: usize = 10_000;
const MAX_PATH_CHARACTERS: usize = 500;

pub struct WrittenFiles {
    view: View,
    secrets: Vec<String>,
    seen: u64,
    /// When each path was last recorded.
    recorded: HashMap<String, Option<Instant>>,
    waiting: BTreeMap<String, u64>,
    is_incomplete: bool,
    has_said_incomplete: bool,
}

impl WrittenFiles {
    pub async fn watch(view: &View, secrets: Vec<String>) -> Result<Self> {
        let mut files = Self {
            view: view.clone(),
            secrets,
            seen: 0,
            recorded: HashMap::new(),
            waiting: BTreeMap::new(),
            is_incomplete: false,
            has_said_incomplete: false,
        };
        files.is_incomplete |= files.ask().await.is_err();
        files.record(false).await.map(|()| files)
    }

    /// Returns only if the recorder fails.
    pub async fn follow(&mut self) -> Result<()> {
        loop {
            sleep(ASK_EVERY).await;
            // What an answer that is lost held comes again in the next.
            if self.view.refuse_if_frozen().is_ok() {
                let _ = self.ask().await;
            }
            self.record(false).await?;
        }
    }

    pub async fn finish(mut self, may_ask: bool) -> Result<()> {
        self.is_incomplete |= !may_ask || !matches!(timeout(LAST_ANSWER_LIMIT, self.ask()).await, Ok(Ok(())));
        self.record(true).await
    }

    async fn ask(&mut self) -> Result<(), HelperError> {
        let report = self.view.helper.written(self.seen).await?;
        (self.seen, self.is_incomplete) = (report.number, self.is_incomplete || report.incomplete);
        let redactor = Redactor::new(self.secrets.iter());
        for (path, bytes) in report.files {
            let path: String = redactor.text(&path).chars().take(MAX_PATH_CHARACTERS).collect();
            if self.recorded.len() < MAX_FILES || self.recorded.contains_key(&path) {
                self.recorded.entry(path.clone()).or_default();
                self.waiting.insert(path, bytes);
            } else {
                self.is_incomplete = true;
            }
        }
        Ok(())
    }

    async fn record(&mut self, all: bool) -> Result<()> {
        let is_due = |path: &String, _: &mut u64| {
            all || self.recorded[path].is_none_or(|last| last.elapsed() >= SAME_FILE_EVERY)
        };
        let files: Vec<_> =
            self.waiting.extract_if(.., is_due).map(|(name, bytes)| ListedFile { name, bytes }).collect();
        self.recorded.extend(files.iter().map(|file| (file.name.clone(), Some(Instant::now()))));
        let incomplete = self.is_incomplete && !std::mem::replace(&mut self.has_said_incomplete, true);
        if incomplete || !files.is_empty() {
            self.view
                .recorder
                .note(EventKind::FilesWritten { source: Source::Guest, files, incomplete })
                .await?;
        }
        Ok(())
    }
}
