//! The Windows helper, where the application runs under Wine. It answers all that concerns the
//! desktop; the clock, the randomness and the limits belong to the kernel, and stay with this helper.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use deskgate_helper_protocol::{Envelope, MAX_LINE_BYTES, Reply, Request};

const PROGRAM: &str = "/usr/lib/deskgate/helper.exe";
const REPLY_LIMIT: Duration = Duration::from_secs(25);

pub struct Wine {
    process: Child,
    replies: Receiver<Envelope<Reply>>,
    last_id: u64,
}

impl Wine {
    /// `None` in an image without the Windows helper.
    pub fn start() -> Result<Option<Self>> {
        if !Path::new(PROGRAM).exists() {
            return Ok(None);
        }
        let mut process = Command::new("/usr/lib/deskgate/as-desktop")
            .args(["wine", PROGRAM, "--stdio", "--home", "Z:/home/desktop"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut output = BufReader::new(process.stdout.take().context("no pipe")?);
        let (sender, replies) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while output
                .by_ref()
                .take(MAX_LINE_BYTES as u64)
                .read_until(b'\n', &mut line)
                .is_ok_and(|read| read > 0)
            {
                if let Ok(reply) = serde_json::from_slice(&std::mem::take(&mut line)) {
                    let _ = sender.send(reply);
                }
            }
        });
        Ok(Some(Self { process, replies, last_id: 0 }))
    }

    pub fn ask(&mut self, request: &Request) -> Result<Reply> {
        if self.process.try_wait()?.is_some() {
            *self = Self::start()?.context("the Windows helper is gone")?;
        }
        self.last_id += 1;
        let line = serde_json::to_string(&Envelope { id: self.last_id, body: request })? + "\n";
        self.process.stdin.as_mut().context("no pipe")?.write_all(line.as_bytes())?;
        let deadline = Instant::now() + REPLY_LIMIT;
        let mut replies = std::iter::from_fn(|| {
            self.replies.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
        });
        Ok(replies.find(|reply| reply.id == self.last_id).context("the Windows helper does not answer")?.body)
    }
}
