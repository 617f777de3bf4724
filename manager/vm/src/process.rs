//! Running other programs.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

/// Looks on the path, and in the folders that an ordinary user's path lacks.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}

pub(crate) fn command_as(user: u32, group: u32, groups: &str, program: &Path) -> std::process::Command {
    let mut command = std::process::Command::new("setpriv");
    command.args([format!("--reuid={user}"), format!("--regid={group}")]);
    command.args([groups, "--inh-caps=-all", "--ambient-caps=-all"]).arg(program);
    command
}

/// For a program that reads what a stranger made: as nobody, where that can be done, who is given `files`.
pub fn unprivileged(program: &str, files: &[&Path]) -> Result<Command> {
    const NOBODY: u32 = 65534;
    let program =
        find_program(program).with_context(|| format!("{program} is missing; see `deskgate doctor`"))?;
    if !nix::unistd::geteuid().is_root() {
        return Ok(Command::new(program));
    }
    files.iter().try_for_each(|file| std::os::unix::fs::chown(file, Some(NOBODY), Some(NOBODY)))?;
    Ok(command_as(NOBODY, NOBODY, "--clear-groups", &program).into())
}

/// A program in a process group of its own: Ctrl-C does not reach it, and dropping this ends it.
pub struct Group(pub Child);

impl Group {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.process_group(0).spawn();
        child.map(Self).with_context(|| {
            format!("cannot run {:?}; see `deskgate doctor`", command.as_std().get_program())
        })
    }

    pub fn terminate(&self) {
        // There is no id once it has been waited for, so this cannot reach a stranger.
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id as i32), Signal::SIGTERM);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.terminate();
    }
}

/// Runs `command` to its end with its output in `log`. An error quotes the log's last lines.
/// `progress` is told each stage that mmdebstrap announces there.
pub async fn run_logged(command: &mut Command, log: &Path, progress: impl Fn(&str)) -> Result<()> {
    let file = std::fs::File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
    let mut process = Group::spawn(command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file))?;
    let mut told = 0;
    let status = loop {
        if let Ok(status) = tokio::time::timeout(Duration::from_secs(1), process.0.wait()).await {
            break status?;
        }
        let text = String::from_utf8_lossy(&tokio::fs::read(log).await?).into_owned();
        for stage in text.lines().filter_map(|line| line.strip_prefix("I: ")?.strip_suffix("...")).skip(told)
        {
            progress(stage);
            told += 1;
        }
    };
    ensure!(status.success(), "{status}; {}", log_tail(log));
    Ok(())
}

pub fn log_tail(log: &Path) -> String {
    format!("the end of {}:\n{}", log.display(), last_lines(&std::fs::read(log).unwrap_or_default(), 12))
}

pub(crate) fn last_lines(log: &[u8], count: usize) -> String {
    let mut lines: Vec<_> =
        String::from_utf8_lossy(log).lines().rev().take(count).map(deskgate_api::visible).collect();
    lines.reverse();
    lines.join("\n")
}

/// Gives what it prints.
pub(crate) async fn qemu_img(arguments: &[&str], paths: &[&Path]) -> Result<Vec<u8>> {
    let output = Command::new("qemu-img").args(arguments).args(paths).kill_on_drop(true).output().await;
    let output = output.context("cannot run qemu-img; see `deskgate doctor`")?;
    ensure!(
        output.status.success(),
        "{}",
        deskgate_api::visible(String::from_utf8_lossy(&output.stderr).trim())
    );
    Ok(output.stdout)
}
