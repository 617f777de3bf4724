//! Memory templates: an image booted once, with no route to any host, and stopped for good.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::domain_xml::{Definition, Purpose};
use crate::hypervisor::{leave_memory_out_of_migration, wait_for_migration};
use crate::process::log_tail;
use crate::run_folder::{create_open_folder, lock_file};
use crate::{Accelerator, Hypervisor, Image, Machine, Sockets};

pub struct Template {
    pub image: Image,
    pub accelerator: Accelerator,
    folder: PathBuf,
    memory_file: PathBuf,
}

impl Template {
    pub(crate) fn disk(&self) -> PathBuf {
        self.folder.join("disk.qcow2")
    }

    /// Written last: a folder without it is an unfinished template.
    pub(crate) fn device_state(&self) -> PathBuf {
        self.folder.join("state")
    }

    /// With an empty name and disk, for the caller to fill in.
    pub(crate) fn definition<'a>(&'a self, sockets: &'a Sockets) -> Definition<'a> {
        Definition {
            name: "",
            purpose: Purpose::Template,
            accelerator: self.accelerator,
            manifest: &self.image.manifest,
            image_folder: &self.image.folder,
            disk: Path::new(""),
            memory_file: &self.memory_file,
            sockets,
        }
    }
}

pub enum TemplateState<'a> {
    Ready(Template),
    /// Resume its machine, wait for the desktop, and save it.
    Missing(TemplateBuild<'a>),
}

pub struct TemplateBuild<'a> {
    pub machine: Machine,
    template: Template,
    hypervisor: &'a Hypervisor,
    _building: File,
}

impl Hypervisor {
    /// A template fits one image, one QEMU version, one machine definition and one kind of processor.
    pub async fn template(&self, image: Image) -> Result<TemplateState<'_>> {
        let accelerator = self.accelerator(&image).await?;
        let mut template =
            Template { image, accelerator, folder: PathBuf::new(), memory_file: PathBuf::new() };
        let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let cpu =
            cpu.lines().find(|line| line.starts_with("flags")).filter(|_| accelerator == Accelerator::Kvm);
        let definition = template.definition(&Sockets::under(Path::new(""), "")).to_xml();
        let key = blake3::hash(format!("{:?} {cpu:?} {definition}", self.qemu_version().await?).as_bytes())
            .to_string();
        template.folder = template.image.folder.join(format!("template-{}", &key[..16]));
        template.memory_file = template.folder.join("memory");

        let building = lock_file(&template.folder.with_extension("lock")).await?;
        if template.device_state().exists() {
            return Ok(TemplateState::Ready(template));
        }
        let _ = fs::remove_dir_all(&template.folder);
        create_open_folder(&template.folder)?;
        let disk = template.disk();
        self.create_overlay(&disk, &template.image.folder.join("disk.qcow2")).await?;
        File::create(&template.memory_file)?.set_len(u64::from(template.image.manifest.memory_mib) << 20)?;
        fs::set_permissions(&template.memory_file, Permissions::from_mode(0o600))?;
        self.user.give(&template.memory_file)?;

        let name = format!("template-{}", &key[..8]);
        let mut machine = self.empty_machine(&name);
        let definition = Definition { name: &name, disk: &disk, ..template.definition(&machine.sockets) };
        machine.domain = Some(self.connection.create_paused(definition.to_xml()).await?);
        Ok(TemplateState::Missing(TemplateBuild { machine, template, hypervisor: self, _building: building }))
    }
}

impl TemplateBuild<'_> {
    pub fn console_tail(&self) -> String {
        log_tail(&self.machine.sockets.console_log)
    }

    pub async fn save(self) -> Result<Template> {
        let (domain, socket, template) =
            (self.machine.domain(), &self.machine.sockets.migration, &self.template);
        domain.suspend().await?;
        leave_memory_out_of_migration(domain).await?;

        // An `exec:` target would be simpler, but libvirt's sandbox kills a QEMU that forks.
        let listener = tokio::net::UnixListener::bind(socket)?;
        self.hypervisor.user.give(socket)?;
        domain.monitor("migrate", json!({"uri": format!("unix:{}", socket.display())})).await?;
        let partial = template.folder.join("state.part");
        let receive = async {
            let mut file = tokio::fs::File::create(&partial).await?;
            tokio::io::copy(&mut listener.accept().await?.0, &mut file).await?;
            anyhow::Ok(file.sync_all().await?)
        };
        tokio::try_join!(receive, wait_for_migration(domain)).context("cannot save the template")?;
        domain.destroy().await?;

        // Clones only read the disk. QEMU 7.2 opens the memory file for writing even to map it privately.
        lchown(template.disk(), Some(nix::unistd::geteuid().as_raw()), None)?;
        fs::set_permissions(template.disk(), Permissions::from_mode(0o444))?;
        for path in [&template.disk(), &template.memory_file] {
            tokio::fs::File::open(path).await?.sync_all().await?;
        }
        fs::rename(partial, template.device_state())?;
        Ok(self.template)
    }
}
