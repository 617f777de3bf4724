//! The workbench as libvirt alone would run it: ordinary memory, QEMU's user network, and `virsh`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deskgate_api::{Action, Timestamp};
use deskgate_desktop::Helper;
use deskgate_vm::{Hypervisor, Image, Sockets};

use crate::BareDesktop;

/// The name of its domain.
pub const PLAIN_VM: &str = "baseline";
const USER_NETWORK: &str = "user,id=wire,net=192.0.2.0/24,host=192.0.2.2,dhcpstart=192.0.2.15";
const BOOT_LIMIT: Duration = Duration::from_secs(600);

pub struct PlainVm {
    uri: String,
    sockets: Sockets,
    overlay: PathBuf,
    /// Holds the definition, the saved machine, and its disk when new and when saved.
    folder: tempfile::TempDir,
}

fn run(command: &mut Command) -> Result<String> {
    let output =
        command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// QEMU's user must stay the owner.
fn copy(from: &Path, to: &Path) -> Result<()> {
    run(Command::new("cp").arg("-p").args([from, to])).map(drop)
}

impl PlainVm {
    /// With `has_routes` its guest reaches whatever this process does.
    pub async fn define(hypervisor: &Hypervisor, home: &Path, has_routes: bool) -> Result<Self> {
        let cold = hypervisor.cold_template(Image::current(home, "workbench")?).await?;
        let machine = hypervisor.clone_template(&cold, PLAIN_VM).await?;
        let folder = tempfile::tempdir_in(hypervisor.run_folder())?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        hypervisor.user.allow_writing(folder.path())?;
        let (sockets, overlay) = (machine.sockets().clone(), machine.overlay().context("no overlay")?.into());
        let vm = Self { uri: hypervisor.uri().await, sockets, overlay, folder };
        // QEMU's user network has no large frames.
        let xml = vm.virsh(&["dumpxml", PLAIN_VM])?.replace(",host_mtu=9000", "");
        let (before, stream) = xml.split_once("stream,id=wire").context("the domain has no wire")?;
        let (_, after) = stream.split_once('\'').context("the domain has no wire")?;
        let limit = if has_routes { "" } else { ",restrict=on" };
        fs::write(vm.folder.path().join("xml"), format!("{before}{USER_NETWORK}{limit}'{after}"))?;
        copy(&vm.overlay, &vm.folder.path().join("new"))?;
        drop(machine);
        while vm.overlay.exists() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(vm)
    }

    fn virsh(&self, arguments: &[&str]) -> Result<String> {
        run(Command::new("virsh").args(["--connect", &self.uri]).args(arguments).current_dir(&self.folder))
    }

    async fn connect(&self, is_booting: bool) -> Result<BareDesktop> {
        let desktop =
            BareDesktop::connect(&self.sockets.vnc, Helper::connect(&self.sockets.helper).await?).await?;
        // Until the prompt shows, a key would be lost.
        let prompt = async {
            while is_booting
                && !desktop
                    .helper
                    .focus()
                    .await
                    .is_ok_and(|focus| focus.is_some_and(|focus| focus.window == "Terminal"))
            {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        tokio::time::timeout(BOOT_LIMIT, prompt).await.context("the plain VM did not come up")?;
        desktop.helper.wake(Timestamp::now().as_millisecond(), [7; 32]).await?;
        Ok(desktop)
    }

    pub async fn boot(&self) -> Result<BareDesktop> {
        copy(&self.folder.path().join("new"), &self.overlay)?;
        self.virsh(&["create", "xml"])?;
        self.connect(true).await
    }

    /// With an empty line at its prompt.
    pub async fn save(&self, mut desktop: BareDesktop) -> Result<()> {
        desktop.send(&Action::key("ctrl+u")).await?;
        desktop.screen.still(Duration::from_secs(2), Duration::from_secs(20)).await;
        self.virsh(&["save", PLAIN_VM, "saved"])?;
        copy(&self.overlay, &self.folder.path().join("disk"))
    }

    pub async fn restore(&self) -> Result<BareDesktop> {
        copy(&self.folder.path().join("disk"), &self.overlay)?;
        self.virsh(&["restore", "saved"])?;
        self.connect(false).await
    }

    pub fn destroy(&self) -> Result<()> {
        self.virsh(&["destroy", PLAIN_VM]).map(drop)
    }
}
