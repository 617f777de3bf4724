//! The manager's own libvirt session daemon. It needs no systemd, never runs as root, and holds no
//! domain that another program made.

use std::fs;
use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::User;
use tokio::process::{Child, Command};

use crate::SUPERVISE;
use crate::libvirt::Connection;
use crate::process::{can_change_user, command_as, find_program, log_tail};
use crate::run_folder::{RunFolder, create_open_folder};

const DEFAULT_USER: &str = "deskgate-qemu";
const START_LIMIT: Duration = Duration::from_secs(60);

/// Who runs libvirt and QEMU: the manager's own user, unless that may become another.
#[derive(Clone)]
pub struct QemuUser(Option<User>);

impl QemuUser {
    pub fn from_environment() -> Result<Self> {
        if !can_change_user() {
            return Ok(Self(None));
        }
        let name = std::env::var("DESKGATE_QEMU_USER").unwrap_or_else(|_| DEFAULT_USER.to_owned());
        let user = User::from_name(&name)?.with_context(|| {
            format!("QEMU must not run as root, and there is no user {name:?}: run `useradd --system {name}` or set DESKGATE_QEMU_USER")
        })?;
        ensure!(!user.uid.is_root(), "DESKGATE_QEMU_USER names root, and QEMU must not run as root");
        Ok(Self(Some(user)))
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("this user", |user| &user.name)
    }

    fn command(&self, program: &Path) -> Command {
        let Some(user) = &self.0 else { return Command::new(program) };
        command_as(user.uid.as_raw(), user.gid.as_raw(), "--init-groups", program)
    }

    pub(crate) fn give(&self, path: &Path) -> Result<()> {
        let Some(user) = &self.0 else { return Ok(()) };
        lchown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
            .with_context(|| format!("cannot hand {} to {}", path.display(), user.name))
    }

    /// Whether `test FLAG PATH` succeeds for this user.
    pub async fn passes(&self, flag: &str, path: &Path) -> bool {
        self.command(Path::new("test"))
            .arg(flag)
            .arg(path)
            .status()
            .await
            .is_ok_and(|status| status.success())
    }

    pub async fn check_reach(&self, home: &Path) -> Result<()> {
        create_open_folder(home)?;
        let advice = "make it and the folders above it searchable (chmod o+x), or set DESKGATE_HOME";
        ensure!(
            self.passes("-x", home).await,
            "{}, who runs QEMU, cannot enter {}: {advice}",
            self.name(),
            home.display()
        );
        Ok(())
    }
}

pub fn daemon_program() -> Option<PathBuf> {
    find_program("libvirtd").or_else(|| find_program("virtqemud"))
}

/// The daemon and its VMs end when the supervisor's input closes, however that happens.
pub(crate) struct Daemon {
    pub connection: Connection,
    pub uri: String,
    supervisor: Child,
}

impl Daemon {
    pub async fn start(home: &Path, run: &RunFolder, user: &QemuUser) -> Result<Self> {
        prepare_folders(home, run.sockets(), user)?;
        launch(run, user).await
    }

    pub async fn stop(&mut self) {
        // Waiting closes its input.
        let _ = tokio::time::timeout(Duration::from_secs(10), self.supervisor.wait()).await;
    }
}

fn prepare_folders(home: &Path, root: &Path, user: &QemuUser) -> Result<()> {
    // What a daemon that died knew of its domains.
    for stale in ["cache", "libvirt"] {
        let _ = fs::remove_dir_all(root.join(stale));
    }
    let cache = home.join("qemu-capabilities");
    create_open_folder(&cache)?;
    user.give(&cache)?;

    fs::create_dir_all(root.join("cache/libvirt/qemu/cache"))?;
    fs::create_dir(root.join("libvirt"))?;
    // Probing QEMU takes seconds, so what libvirt learned is kept between runs.
    std::os::unix::fs::symlink(&cache, root.join("cache/libvirt/qemu/cache/capabilities"))?;
    // No log daemon to outlive us, and no core dumps with guest memory in them.
    fs::write(root.join("libvirt/qemu.conf"), "stdio_handler = \"file\"\nmax_core = 0\n")?;
    for name in [
        "cache",
        "cache/libvirt",
        "cache/libvirt/qemu",
        "cache/libvirt/qemu/cache",
        "libvirt",
        "libvirt/qemu.conf",
        "",
    ] {
        user.give(&root.join(name))?;
    }
    Ok(())
}

async fn launch(run: &RunFolder, user: &QemuUser) -> Result<Daemon> {
    let program = daemon_program().context("libvirtd is not installed; see `deskgate doctor`")?;
    let (root, log) = (run.sockets(), run.path().join("libvirt.log"));
    let daemon = user.command(&program).into_std();
    // This path holds even if an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("deskgate").args([SUPERVISE, "--"]).arg(daemon.get_program()).args(daemon.get_args());
    // If the supervisor is killed with the manager, the daemon destroys the domains, finds itself idle, and exits.
    command
        .args(["--timeout", "5"])
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .current_dir("/");
    command
        .envs(["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"].map(|name| (name, root)))
        .env("XDG_CACHE_HOME", root.join("cache"));
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(fs::File::create(&log)?);
    let mut supervisor = command.process_group(0).spawn().context("cannot start the libvirt daemon")?;

    let socket = root.join(if program.ends_with("libvirtd") {
        "libvirt/libvirt-sock"
    } else {
        "libvirt/virtqemud-sock"
    });
    let deadline = tokio::time::Instant::now() + START_LIMIT;
    // libvirt would start a daemon of its own if asked before this one listens.
    while tokio::net::UnixStream::connect(&socket).await.is_err() {
        if supervisor.try_wait()?.is_some() || tokio::time::Instant::now() > deadline {
            bail!("the libvirt daemon did not start; {}", log_tail(&log));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let uri = format!("qemu+unix:///session?socket={}", socket.display());
    Ok(Daemon { connection: Connection::open(uri.clone()).await?, uri, supervisor })
}
