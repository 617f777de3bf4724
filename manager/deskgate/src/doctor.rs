//! `deskgate doctor`: what this host lacks, and how to mend it.

use std::path::Path;

use anyhow::{Result, ensure};
use deskgate_server::home::Home;
use deskgate_vm::process::find_program;
use deskgate_vm::{Accelerator, Hypervisor, Image, QemuUser, daemon_program};

const GIB: u64 = 1 << 30;
const BUILD_SPACE_GIB: u64 = 5;
/// This is the first release with `-netdev stream`.
const OLDEST_QEMU: (u32, u32, u32) = (7, 2, 0);

#[derive(Default)]
struct Findings {
    problems: u32,
}

impl Findings {
    fn good(&self, what: impl std::fmt::Display) {
        println!("ok       {what}");
    }

    fn note(&self, what: impl std::fmt::Display) {
        println!("note     {what}");
    }

    fn problem(&mut self, what: impl std::fmt::Display) {
        println!("PROBLEM  {what}");
        self.problems += 1;
    }

    fn check(&mut self, is_good: bool, what: &str, remedy: &str) {
        if is_good { self.good(what) } else { self.problem(format_args!("{what}: missing; {remedy}")) }
    }
}

pub async fn run(home: &Home) -> Result<()> {
    let mut findings = Findings::default();
    findings.check(
        daemon_program().is_some(),
        "libvirtd",
        "apt install libvirt-daemon libvirt-daemon-driver-qemu",
    );
    for (program, package) in
        [("qemu-system-x86_64", "qemu-system-x86"), ("qemu-img", "qemu-utils"), ("setpriv", "util-linux")]
    {
        findings.check(find_program(program).is_some(), program, &format!("apt install {package}"));
    }
    let can_start = findings.problems == 0;
    check_image_tools(&mut findings);
    match find_program("tesseract") {
        Some(_) => findings.good("tesseract"),
        None => findings.note("without tesseract, applications that expose no fields get no values in their evidence; apt install tesseract-ocr"),
    }

    match find_program("ffmpeg") {
        Some(_) => findings.good("ffmpeg"),
        None => findings.note("without ffmpeg, recordings cannot be exported as MP4; apt install ffmpeg"),
    }

    match find_program("pdftoppm") {
        Some(_) => findings.good("pdftoppm"),
        None => {
            findings.note("without pdftoppm, a source document cannot be a PDF; apt install poppler-utils")
        }
    }

    if !Path::new("/usr/share/OVMF").exists() || find_program("swtpm_setup").is_none() {
        findings.note("machines with UEFI or a TPM need more; apt install ovmf swtpm swtpm-tools");
    }

    match check_home(&mut findings, home).await {
        Ok(user) if can_start => check_hypervisor(&mut findings, home, &user)
            .await
            .unwrap_or_else(|error| findings.problem(format_args!("{error:#}"))),
        Ok(_) => {}
        Err(error) => findings.problem(format_args!("{error:#}")),
    }
    ensure!(findings.problems == 0, "problems to mend: {}", findings.problems);
    Ok(())
}

fn check_image_tools(findings: &mut Findings) {
    for (program, package) in [("mmdebstrap", "mmdebstrap"), ("mke2fs", "e2fsprogs")] {
        findings.check(find_program(program).is_some(), program, &format!("apt install {package}"));
    }
    let keyring = Path::new("/usr/share/keyrings/debian-archive-keyring.gpg");
    findings.check(keyring.exists(), "Debian's archive keys", "apt install debian-archive-keyring");

    let id = nix::unistd::geteuid();
    if !id.is_root() {
        let name =
            nix::unistd::User::from_uid(id).ok().flatten().map_or_else(|| id.to_string(), |user| user.name);
        let lists_user = |file| {
            std::fs::read_to_string(file)
                .is_ok_and(|text| text.lines().any(|line| line.starts_with(&format!("{name}:"))))
        };
        findings.check(find_program("newuidmap").is_some(), "newuidmap", "apt install uidmap");
        let remedy = format!("usermod --add-subuids 100000-165535 --add-subgids 100000-165535 {name}");
        findings.check(
            lists_user("/etc/subuid") && lists_user("/etc/subgid"),
            "subordinate ids, for building images",
            &remedy,
        );
    }
}

async fn check_home(findings: &mut Findings, home: &Home) -> Result<QemuUser> {
    let user = QemuUser::from_environment()?;
    user.check_reach(home.path()).await?;
    home.private_folder("keys")?;
    findings.good(format_args!("data goes to {}; QEMU runs as {}", home.path().display(), user.name()));
    let disk = nix::sys::statvfs::statvfs(home.path())?;
    match disk.blocks_available() * disk.fragment_size() / GIB {
        free if free < BUILD_SPACE_GIB => findings.problem(format_args!(
            "only {free} GiB are free there; make room for {BUILD_SPACE_GIB}, or set DESKGATE_HOME"
        )),
        free => findings.good(format_args!("{free} GiB free")),
    }
    Ok(user)
}

async fn check_hypervisor(findings: &mut Findings, home: &Home, user: &QemuUser) -> Result<()> {
    let hypervisor = Hypervisor::start(home.path()).await?;
    let checked = async {
        let version @ (major, minor, micro) = hypervisor.qemu_version().await?;
        ensure!(
            version >= OLDEST_QEMU,
            "QEMU {major}.{minor} is too old; use 7.2 or later, as in Debian 12 and Ubuntu 24.04"
        );
        findings.good(format_args!("libvirt starts, with QEMU {major}.{minor}.{micro}"));

        let images = Image::list(home.path());
        for image in &images {
            match image.check_helper() {
                Ok(()) => findings.good(format_args!("image {}", image.name)),
                Err(error) => findings.note(error),
            }
        }
        if images.is_empty() {
            findings.note("no image is built yet; run `deskgate image build goods-receipt`");
        }
        match (Accelerator::kvm_obstacle(user).await, images.first()) {
            (Some(obstacle), _) => {
                findings.note(format_args!("guests will run under slow software emulation (TCG): {obstacle}"))
            }
            (None, None) => findings.note("KVM looks usable, but only booting an image can prove it"),
            (None, Some(image)) => match hypervisor.accelerator(image).await? {
                Accelerator::Kvm => findings.good("KVM boots a kernel"),
                Accelerator::Tcg => findings.note("guests will run under slow software emulation (TCG)"),
            },
        }
        Ok(())
    };
    let checked = checked.await;
    hypervisor.shut_down().await;
    checked
}
