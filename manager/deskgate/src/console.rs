//! Opening the review console on this machine's display.

use std::process::Stdio;

use deskgate_vm::process::Group;

/// Gives `None` if there is no display, or the console cannot be run.
pub fn open(url: &str, token: &str, arguments: &[&str]) -> Option<Group> {
    ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .find(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))?;
    let beside = std::env::current_exe()
        .ok()
        .map(|own| own.with_file_name("deskgate-console"))
        .filter(|path| path.exists());
    let mut command = tokio::process::Command::new(beside.unwrap_or_else(|| "deskgate-console".into()));
    command.args(arguments).env("DESKGATE_URL", url).env("DESKGATE_TOKEN", token).stdin(Stdio::null());
    Group::spawn(&mut command).inspect_err(|error| println!("The console cannot be opened: {error:#}")).ok()
}
