//! Reading a profile's secrets. No error quotes a value, or what a command printed.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deskgate_gate::profile::{Profile, Secret};
use deskgate_vm::process::Group;
use tokio::io::AsyncReadExt;

use crate::profiles::read_start;

const MAX_SECRET_BYTES: usize = 4096;
/// This leaves room for UTF-16, with a byte-order mark and a line ending.
const MAX_STORED_BYTES: usize = 2 * MAX_SECRET_BYTES + 6;
const COMMAND_LIMIT: Duration = Duration::from_secs(30);

/// Secrets are read for each session, so that a changed secret needs no restart.
pub async fn read_all(profile: &Profile) -> Result<BTreeMap<String, String>> {
    let mut values = BTreeMap::new();
    for (name, secret) in &profile.secrets {
        let value =
            read(secret, &profile.folder).await.with_context(|| format!("cannot use the secret {name}"))?;
        values.insert(name.clone(), value);
    }
    Ok(values)
}

pub async fn read(secret: &Secret, folder: &Path) -> Result<String> {
    let bytes = match secret {
        Secret::File(path) => read_start(path, MAX_STORED_BYTES)?,
        Secret::Env(name) => std::env::var(name).ok().with_context(|| format!("{name} is not set"))?.into(),
        Secret::Command(words) => {
            let printed = tokio::time::timeout(COMMAND_LIMIT, run(words, folder)).await;
            printed
                .ok()
                .with_context(|| format!("its command took more than {} s", COMMAND_LIMIT.as_secs()))??
        }
    };
    ensure!(bytes.len() <= MAX_STORED_BYTES, "it is limited to {MAX_SECRET_BYTES} bytes");
    let text = deskgate_gate::profile::decode_text(&bytes).ok().context("it is not UTF-8 text")?;
    let value = text.trim_end_matches('\n');
    ensure!((1..=MAX_SECRET_BYTES).contains(&value.len()), "it must have 1 to {MAX_SECRET_BYTES} bytes");
    ensure!(!value.contains(char::is_control), "it must be one line, with no control character");
    Ok(value.to_owned())
}

async fn run(words: &[String], folder: &Path) -> Result<Vec<u8>> {
    let (program, arguments) = words.split_first().context("its command is empty")?;
    let mut command = tokio::process::Command::new(if program.contains('/') {
        folder.join(program)
    } else {
        program.into()
    });
    command
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let (mut process, mut printed) = (Group::spawn(&mut command)?, Vec::new());
    let output = process.0.stdout.take().context("no output")?;
    if output.take(MAX_STORED_BYTES as u64 + 1).read_to_end(&mut printed).await? <= MAX_STORED_BYTES {
        let status = process.0.wait().await?;
        ensure!(status.success(), "its command failed with {status}");
    }
    Ok(printed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_command_gives_a_secret_and_its_failure_gives_nothing_away() {
        let read = async |script: &str| {
            let secret = Secret::Command(["sh", "-c", script].map(String::from).into());
            read(&secret, Path::new("/")).await.map_err(|error| format!("{error:#}"))
        };
        assert_eq!(read(r"printf '\357\273\277 p\303\244ss $x\r\n'").await.unwrap(), " päss $x");
        assert_eq!(
            read("echo hunter2; echo hunter2 >&2; exit 3").await.unwrap_err(),
            "its command failed with exit status: 3"
        );
        assert!(read("yes").await.unwrap_err().contains("limited to 4096"));
        assert!(read("echo a; echo b").await.unwrap_err().contains("one line"));
    }
}
