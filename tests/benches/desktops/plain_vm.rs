//! The workbench as libvirt alone would run it: ordinary memory, QEMU's user network, and `virsh`.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use deskgate_api::{Action, Timestamp};
use deskgate_desktop::{Helper, InputDriver, Screen};
use deskgate_gate::screen::ScreenGate;
use deskgate_vm::{Hypervisor, Image, Sockets};

use crate::run;

pub const NAME: &str = "baseline";
const USER_NETWORK: &str = "user,id=wire,net=192.0.2.0/24,host=192.0.2.2,dhcpstart=192.0.2.15";

pub struct PlainVm {
    hypervisor: Hypervisor,
    uri: String,
    sockets: Sockets,
    overlay: PathBuf,
    /// Holds the definition, the saved machine, and its disk when new and when saved.
    folder: tempfile::TempDir,
}

pub struct Desktop {
    pub helper: Helper,
    screen: Screen,
    input: InputDriver,
}

impl PlainVm {
    pub async fn define() -> Self {
        let home = deskgate_recordings::installation_home().unwrap();
        let hypervisor = Hypervisor::start(&home).await.unwrap();
        let cold = hypervisor.cold_template(Image::current(&home, "workbench").unwrap()).await.unwrap();
        let machine = hypervisor.clone_template(&cold, NAME).await.unwrap();
        let folder = tempfile::tempdir_in(hypervisor.run_folder()).unwrap();
        run(Command::new("chmod").arg("777").arg(folder.path()));
        let (uri, sockets, overlay) =
            (hypervisor.uri().await, machine.sockets().clone(), machine.overlay().unwrap().into());
        let vm = Self { hypervisor, uri, sockets, overlay, folder };
        // QEMU's user network has no large frames.
        let xml = vm.virsh(&["dumpxml", NAME]).replace(",host_mtu=9000", "");
        let (before, stream) = xml.split_once("stream,id=wire").unwrap();
        std::fs::write(
            vm.folder.path().join("xml"),
            [before, USER_NETWORK, &stream[stream.find('\'').unwrap()..]].concat(),
        )
        .unwrap();
        run(Command::new("cp").arg("-p").args([&vm.overlay, &vm.folder.path().join("new")]));
        drop(machine);
        deskgate_tests::eventually("its end", async || (!vm.overlay.exists()).then_some(())).await;
        vm
    }

    fn virsh(&self, arguments: &[&str]) -> String {
        String::from_utf8(run(Command::new("virsh")
            .args(["--connect", &self.uri])
            .args(arguments)
            .current_dir(&self.folder)))
        .unwrap()
    }

    fn put_disk(&self, name: &str) {
        run(Command::new("cp").arg("-p").args([&self.folder.path().join(name), &self.overlay]));
    }

    async fn connect(&self, is_booting: bool) -> Desktop {
        let helper = Helper::connect(&self.sockets.helper).await.unwrap();
        let (screen, input) = deskgate_desktop::connect(&self.sockets.vnc, helper.clone()).await.unwrap();
        // Until the prompt shows, a key would be lost.
        let has_terminal = async || {
            helper.focus().await.is_ok_and(|focus| focus.is_some_and(|focus| focus.window == "Terminal"))
        };
        while is_booting && !has_terminal().await {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        helper.wake(Timestamp::now().as_millisecond(), [7; 32]).await.unwrap();
        Desktop { helper, screen, input }
    }

    pub async fn boot(&self) -> Desktop {
        self.put_disk("new");
        self.virsh(&["create", "xml"]);
        self.connect(true).await
    }

    pub fn save(&self) {
        self.virsh(&["save", NAME, "saved"]);
        run(Command::new("cp").arg("-p").args([&self.overlay, &self.folder.path().join("disk")]));
    }

    pub async fn restore(&self) -> Desktop {
        self.put_disk("disk");
        self.virsh(&["restore", "saved"]);
        self.connect(false).await
    }

    pub fn destroy(&self) {
        self.virsh(&["destroy", NAME]);
    }

    pub async fn shut_down(self) {
        self.hypervisor.shut_down().await;
    }
}

impl Desktop {
    pub async fn send(&mut self, action: Action) {
        let mut gate = ScreenGate::new(None);
        for step in gate.plan(&action, self.screen.size()).unwrap() {
            self.input.deliver(gate.permit_setup(step).unwrap()).await.unwrap();
        }
        self.input.confirm().await.unwrap();
    }

    /// Returns once the screen shows the key.
    pub async fn answer_a_key(&mut self) {
        let before = self.screen.frame();
        self.send(Action::key("x")).await;
        while self.screen.frame() == before {
            self.screen.changed().await.unwrap();
        }
    }

    pub async fn rest(&self) {
        self.screen.still(Duration::from_secs(2), Duration::from_secs(20)).await;
    }

    pub async fn shell(&mut self, script: &str) -> String {
        let profile =
            deskgate_gate::profile::Profile::parse(format!("image = 'x'\n{}", crate::FILES).as_bytes())
                .unwrap();
        let name = format!("script{}", Timestamp::now().as_millisecond());
        let wrapped = format!("{{\n{script}\n}} >/tmp/{name} 2>&1; mv /tmp/{name} ~/outbox\n");
        self.helper
            .put_file(&profile.permit_put(name.clone(), wrapped.into(), &Default::default()).unwrap())
            .await
            .unwrap();
        self.send(Action::type_text(&format!("bash inbox/{name} &\n"))).await;
        crate::terminal::patiently(async || {
            String::from_utf8(self.helper.get_file(&name, 1 << 20).await.ok()?).ok()
        })
        .await
    }
}
