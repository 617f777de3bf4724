//! `deskgate doctor`: what this host lacks, and how to mend it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use deskgate_gate::profile::Secret;
use deskgate_server::config::Config;
use deskgate_server::home::{Home, new_id};
use deskgate_server::images::boot::switch_on;
use deskgate_vm::process::find_program;
use deskgate_vm::{Hypervisor, Image, daemon_program};

use crate::options::ProfileFolder;
use crate::service::Service;

const GIB: u64 = 1 << 30;
const BUILD_SPACE_GIB: u64 = 5;
/// This is the first release with `-netdev stream`.
const OLDEST_QEMU: (u32, u32, u32) = (7, 2, 0);

const BLANK_PDF: &[u8] = b"%PDF-1.1
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 2 200]>>endobj
trailer<</Root 1 0 R>>";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    profiles: ProfileFolder,
    /// Only tries what the manager needs, and leaves the last word to the caller
    #[arg(long, hide = true)]
    as_service: bool,
}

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

    fn report(&mut self, tried: Result<()>) {
        tried.unwrap_or_else(|error| self.problem(format_args!("{error:#}")));
    }

    async fn try_manager(&mut self, home: &Home, profiles: &ProfileFolder) {
        let checked = check_home(self, home);
        self.report(checked);
        let checked = check_settings(self, home, profiles).await;
        self.report(checked.context("the manager cannot use its settings"));
        if find_program("pdftoppm").is_some() {
            self.report(
                deskgate_server::pdf::pages(BLANK_PDF).await.map(drop).context("a PDF cannot be drawn"),
            );
        }
        let checked = check_hypervisor(self, home).await;
        self.report(checked);
    }

    fn check(&mut self, is_good: bool, what: &str, remedy: &str) {
        if is_good { self.good(what) } else { self.problem(format_args!("{what}: missing; {remedy}")) }
    }
}

pub async fn run(home: &Home, options: Options) -> Result<()> {
    let mut findings = Findings::default();
    if options.as_service {
        findings.try_manager(home, &options.profiles).await;
        std::process::exit(i32::from(findings.problems > 0));
    }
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

    match Service::using(home) {
        _ if !can_start => {}
        Some(service) => {
            findings.note("what follows is tried with the service's user, settings and limits");
            if !service.run(&["doctor", "--as-service"]).await? {
                findings.problem("the service cannot run sessions");
            }
        }
        None => findings.try_manager(home, &options.profiles).await,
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

fn check_home(findings: &mut Findings, home: &Home) -> Result<()> {
    for name in ["keys", "state", "recordings"] {
        let folder = home.private_folder(name)?;
        tempfile::tempfile_in(&folder).with_context(|| {
            format!("cannot write to {}; a restart of the service takes back root's files", folder.display())
        })?;
    }
    findings.good(format_args!("data goes to {}", home.path().display()));
    let disk = nix::sys::statvfs::statvfs(home.path())?;
    match disk.blocks_available() * disk.fragment_size() / GIB {
        free if free < BUILD_SPACE_GIB => findings.problem(format_args!(
            "only {free} GiB are free there; make room for {BUILD_SPACE_GIB}, or set DESKGATE_HOME"
        )),
        free => findings.good(format_args!("{free} GiB free")),
    }
    Ok(())
}

/// Reads the files that the manager will read. It runs no secret's command.
async fn check_settings(findings: &mut Findings, home: &Home, profiles: &ProfileFolder) -> Result<()> {
    let config = Config::load()?;
    let mut files: Vec<_> = config.files().collect();
    match profiles.load(home) {
        Ok(profiles) => {
            for profile in profiles.values() {
                let passwords = profile.accounts.iter().flat_map(|accounts| &accounts.get_ref().pool);
                let secrets = profile.secrets.values().chain(passwords.map(|account| &account.password));
                files.extend(secrets.filter_map(Secret::file));
                files.extend(profile.egress().and_then(|egress| egress.ca_file.clone()));
            }
        }
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(is_forbidden) => return Err(error),
        Err(error) => findings.note(format_args!("{error:#}")),
    }
    for file in files {
        std::fs::File::open(&file).with_context(|| {
            format!(
                "cannot read {}; for the service, give it the group deskgate and the mode 640",
                file.display()
            )
        })?;
    }
    Ok(())
}

fn is_forbidden(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::PermissionDenied
}

async fn check_hypervisor(findings: &mut Findings, home: &Home) -> Result<()> {
    let hypervisor = Hypervisor::start(home.path()).await?;
    let checked = check_machines(findings, home, &hypervisor).await;
    hypervisor.shut_down().await;
    checked.map_err(with_cure)
}

async fn check_machines(findings: &mut Findings, home: &Home, hypervisor: &Hypervisor) -> Result<()> {
    let version @ (major, minor, micro) = hypervisor.qemu_version().await?;
    ensure!(
        version >= OLDEST_QEMU,
        "QEMU {major}.{minor} is too old; use 7.2 or later, as in Debian 12 and Ubuntu 24.04"
    );
    findings
        .good(format_args!("libvirt starts, with QEMU {major}.{minor}.{micro} as {}", hypervisor.user.name));
    let accelerator = hypervisor.accelerator(None).await?;
    hypervisor.start_bare_machine(accelerator, None).await.context("no VM starts")?;
    match hypervisor.cause_of_emulation() {
        Some(cause) => {
            findings.note(format_args!("a VM starts, but under slow software emulation (TCG): {cause}"))
        }
        None => findings.good("a VM starts under KVM"),
    }

    let images = Image::list(home.path());
    if images.is_empty() {
        findings.note("no image is built yet; run `deskgate image build goods-receipt`");
    }
    for image in images {
        let name = image.name.clone();
        match image.check_helper() {
            Ok(()) => match start_machine(hypervisor, image).await {
                Ok(()) => findings.good(format_args!("image {name}: its VM starts and shows its screen")),
                Err(error) => findings.problem(format_args!("image {name}: {:#}", with_cure(error))),
            },
            Err(error) => findings.note(error),
        }
    }
    Ok(())
}

async fn start_machine(hypervisor: &Hypervisor, image: Image) -> Result<()> {
    let template = hypervisor.cold_template(image).await?;
    let machine = hypervisor.clone_template(&template, &new_id()?).await?;
    switch_on(&machine, &template.image).await.map(drop)
}

/// For libvirt's words on faults of the host that are known.
fn with_cure(error: anyhow::Error) -> anyhow::Error {
    let said = format!("{error:#}");
    if said.contains("Operation not permitted") && said.contains("qemu-system") {
        anyhow::anyhow!(
            "{said}. AppArmor refuses to start QEMU unless libvirt runs under deskgate's profile: run \
             `apparmor_parser -r /etc/apparmor.d/deskgate-vm`, and keep AppArmorProfile in deskgate-vm@.service"
        )
    } else if said.contains("Permission denied") {
        anyhow::anyhow!(
            "{said}. QEMU's user must be able to read the images; `journalctl -k -g apparmor` shows whether AppArmor refused"
        )
    } else {
        error
    }
}
