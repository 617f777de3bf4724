//! Running a command as the packaged service would run it.

use std::process::Command;

use anyhow::{Context, Result};
use deskgate_server::home::Home;

const UNIT: &str = "deskgate.service";
/// These say what the service runs and when it stops, not what it may do.
const NOT_COPIED: [&str; 7] = ["Exec", "Type", "Restart", "Kill", "Timeout", "Watchdog", "Standard"];

/// The settings of its unit and of that unit's drop-ins, in order.
pub struct Service(Vec<String>);

impl Service {
    /// `None` unless this is root, systemd has the unit, and `home` belongs to the unit's user.
    pub fn using(home: &Home) -> Option<Self> {
        let owner = home.other_owner()?;
        let unit = Command::new("systemctl").args(["cat", UNIT]).output().ok()?;
        let service = Self::parse(&String::from_utf8_lossy(&unit.stdout));
        (service.0.iter().rev().find_map(|line| line.strip_prefix("User="))? == owner.name).then_some(service)
    }

    fn parse(unit: &str) -> Self {
        let (mut settings, mut section) = (Vec::new(), String::new());
        for line in unit.replace("\\\n", " ").lines().map(str::trim) {
            if line.starts_with('[') {
                section = line.to_owned();
            } else if let Some((key, value)) = line.split_once('=')
                && section == "[Service]"
                && !key.starts_with(['#', ';'])
                && !NOT_COPIED.iter().any(|start| key.starts_with(start))
            {
                settings.push(format!("{}={}", key.trim(), value.trim()));
            }
        }
        Self(settings)
    }

    /// Whether `deskgate` succeeds with these arguments. It prints to this process's output.
    pub async fn run(&self, arguments: &[&str]) -> Result<bool> {
        let mut command = tokio::process::Command::new("systemd-run");
        command.args(["--quiet", "--pipe", "--wait", "--collect", "--property=Wants=deskgate-vm.socket"]);
        command.arg("--property=After=deskgate-vm.socket");
        command.args(self.0.iter().map(|setting| format!("--property={setting}")));
        command.arg("/usr/bin/deskgate").args(arguments).stdin(std::process::Stdio::null());
        Ok(command.status().await.context("cannot run systemd-run")?.success())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drop_ins_count_and_commands_do_not() {
        let unit = "# /lib/x.service\n[Unit]\nWants=a\n[Service]\n# User=no\nUser=a\nExecStart=/x\n\
            [Install]\nWantedBy=b\n\n# /etc/x.d/y.conf\n[Service]\nEnvironment = A=1\\\nB=2\n";
        assert_eq!(Service::parse(unit).0, ["User=a", "Environment=A=1 B=2"]);
    }
}
