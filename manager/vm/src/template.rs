//! Memory templates: an image booted once, with no route to any host, and stopped for good.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::domain_xml::{Definition, Purpose};
use crate::hypervisor::{leave_memory_out_of_migration, wait_for_migration};
use crate::image::{DISK, NVRAM};
use crate::process::log_tail;
use crate::run_folder::{create_open_folder, lock_file};
use crate::{Accelerator, Hypervisor, Image, Machine, Manifest, Sockets, seal};

const PARTS: [&str; 4] = [DISK, "memory", "state", NVRAM];
/// Written last: a folder without it is an unfinished template.
const DIGEST: &str = "digest";

pub struct Template {
    pub image: Image,
    pub accelerator: Accelerator,
    /// Of its saved state; empty if it has none.
    pub digest: String,
    folder: PathBuf,
    memory_file: PathBuf,
}

impl Template {
    pub(crate) fn disk(&self) -> PathBuf {
        self.folder.join(DISK)
    }

    pub(crate) fn nvram(&self) -> PathBuf {
        self.folder.join(NVRAM)
    }

    /// It has no saved memory, so each of its machines boots.
    pub fn is_cold(&self) -> bool {
        self.folder == self.image.folder
    }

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
            nvram: Path::new(""),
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
    /// Stands for the image itself. An image that has changed, or whose helper is too old, is refused.
    pub async fn cold_template(&self, image: Image) -> Result<Template> {
        image.check_helper()?;
        image.manifest.machine.check_host()?;
        ensure!(
            image.is_intact().await?,
            "the image {0} has changed since it was sealed as {1}; run `deskgate image build {0}`",
            image.name,
            image.digest
        );
        let accelerator = self.accelerator(&image).await?;
        Ok(Template {
            folder: image.folder.clone(),
            image,
            accelerator,
            digest: String::new(),
            memory_file: PathBuf::new(),
        })
    }

    /// A template fits one image, one QEMU version, one machine definition and one kind of processor.
    /// A changed one is made again.
    pub async fn template(&self, image: Image) -> Result<TemplateState<'_>> {
        let mut template = self.cold_template(image).await?;
        // Only a helper can give a clone its own clock and randomness.
        if !template.image.has_helper() {
            return Ok(TemplateState::Ready(template));
        }
        let family = format!("template-{}", self.family_of(&template).await?);
        let name =
            format!("{family}-{}-{}", template.image.manifest.memory_mib, template.image.manifest.vcpus);
        template.folder = template.image.folder.join(&name);
        template.memory_file = template.folder.join("memory");

        let building = lock_file(&template.folder.with_extension("lock")).await?;
        if let Ok(digest) = fs::read_to_string(template.folder.join(DIGEST)) {
            if seal::is_intact(&template.folder, &PARTS, &digest).await? {
                return Ok(TemplateState::Ready(Template { digest, ..template }));
            }
            tracing::warn!("the template of {} has changed since it was saved", template.image.name);
        }
        // Running clones keep the files that they have open.
        for entry in fs::read_dir(&template.image.folder)?.flatten() {
            let other = entry.file_name().to_string_lossy().into_owned();
            let is_being_built =
                || File::open(entry.path().with_extension("lock")).is_ok_and(|lock| lock.try_lock().is_err());
            if other == name
                || (other.starts_with("template-") && !other.starts_with(&family) && !is_being_built())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        create_open_folder(&template.folder)?;
        let (disk, nvram) = (template.disk(), template.nvram());
        self.create_overlay(&disk, &template.image.folder.join(DISK)).await?;
        if template.image.manifest.machine.firmware().is_some() {
            self.copy_for_qemu(&template.image.folder.join(NVRAM), &nvram)?;
        }
        File::create(&template.memory_file)?.set_len(u64::from(template.image.manifest.memory_mib) << 20)?;
        fs::set_permissions(&template.memory_file, Permissions::from_mode(0o600))?;
        self.user.give(&template.memory_file)?;

        // The machine of a build that was given up may still be on its way out.
        static BUILDS: AtomicU32 = AtomicU32::new(0);
        let name = format!("template-{}", BUILDS.fetch_add(1, Relaxed));
        let mut machine = self.empty_machine(&name);
        let definition =
            Definition { name: &name, disk: &disk, nvram: &nvram, ..template.definition(&machine.sockets) };
        machine.domain = Some(self.connection().await?.create_paused(definition.to_xml()).await?);
        Ok(TemplateState::Missing(TemplateBuild { machine, template, hypervisor: self, _building: building }))
    }

    /// Names all that a template depends on, but for its memory and its processors.
    async fn family_of(&self, template: &Template) -> Result<String> {
        let cpu = if template.accelerator == Accelerator::Kvm {
            fs::read_to_string("/proc/cpuinfo")?
        } else {
            String::new()
        };
        let cpu = cpu.lines().find(|line| line.starts_with("flags"));
        let (manifest, sockets) = (
            Manifest { memory_mib: 0, vcpus: 0, ..template.image.manifest.clone() },
            Sockets::under(Path::new(""), ""),
        );
        let definition = Definition { manifest: &manifest, ..template.definition(&sockets) }.to_xml();
        let key = blake3::hash(format!("{:?} {cpu:?} {definition}", self.qemu_version().await?).as_bytes());
        Ok(key.to_hex()[..12].to_owned())
    }
}

impl TemplateBuild<'_> {
    pub fn image(&self) -> &Image {
        &self.template.image
    }

    pub fn console_tail(&self) -> String {
        log_tail(&self.machine.sockets.console_log)
    }

    /// `helper_version` is what the helper in this machine has said of itself.
    pub async fn save(mut self, helper_version: u32) -> Result<Template> {
        self.template.image.record_helper_version(helper_version)?;
        let (domain, socket, template) =
            (self.machine.domain(), &self.machine.sockets.migration, &self.template);
        domain.suspend().await?;
        leave_memory_out_of_migration(domain).await?;

        // An `exec:` target would be simpler, but libvirt's sandbox kills a QEMU that forks.
        let listener = tokio::net::UnixListener::bind(socket)?;
        self.hypervisor.user.give(socket)?;
        domain.monitor("migrate", json!({"uri": format!("unix:{}", socket.display())})).await?;
        let receive = async {
            let mut file = tokio::fs::File::create(template.device_state()).await?;
            tokio::io::copy(&mut listener.accept().await?.0, &mut file).await?;
            anyhow::Ok(file.sync_all().await?)
        };
        tokio::try_join!(receive, wait_for_migration(domain)).context("cannot save the template")?;
        domain.destroy().await?;

        // Clones only read the disk. QEMU 7.2 opens the memory file for writing even to map it privately.
        for path in [template.disk(), template.nvram()].into_iter().filter(|path| path.exists()) {
            lchown(&path, Some(nix::unistd::geteuid().as_raw()), None)?;
            fs::set_permissions(path, Permissions::from_mode(0o444))?;
        }
        for path in [&template.disk(), &template.memory_file] {
            tokio::fs::File::open(path).await?.sync_all().await?;
        }
        let digest = seal::digest(&template.folder, &PARTS).await?;
        fs::write(template.folder.join(DIGEST), &digest)?;
        Ok(Template { digest, ..self.template })
    }
}
