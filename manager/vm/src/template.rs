//! Memory templates: an image booted once, with no route to any host, and stopped for good.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::accelerator::processor;
use crate::domain_xml::{Definition, Purpose};
use crate::hypervisor::{leave_memory_out_of_migration, unique_name, wait_for_migration};
use crate::image::{DISK, NVRAM};
use crate::process::{find_program, last_lines, log_tail};
use crate::run_folder::{create_open_folder, lock_file};
use crate::{Accelerator, Hypervisor, Image, Machine, Manifest, Sockets, seal};

const PARTS: [&str; 4] = [DISK, "memory", "state", NVRAM];
/// Written last: a folder without it is an unfinished template.
const DIGEST: &str = "digest";
const FIRST_QEMU_WITH_READ_ONLY_MEMORY: (u32, u32, u32) = (8, 2, 0);

pub struct Template {
    pub image: Image,
    pub accelerator: Accelerator,
    /// Of its saved state; empty if it has none.
    pub digest: String,
    folder: PathBuf,
    memory_file: PathBuf,
    /// Older versions of QEMU open the memory file for writing, even to map it privately.
    is_memory_read_only: bool,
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
            is_memory_read_only: self.is_memory_read_only,
            is_amd_host: processor("vendor_id") == "AuthenticAMD",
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
    /// Kept open, since QEMU's user could put another file in its place.
    qemu_log: File,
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
        let accelerator = self.accelerator(Some(&image)).await?;
        Ok(Template {
            folder: image.folder.clone(),
            image,
            accelerator,
            digest: String::new(),
            memory_file: PathBuf::new(),
            is_memory_read_only: self.qemu_version().await? >= FIRST_QEMU_WITH_READ_ONLY_MEMORY,
        })
    }

    /// A template fits one image, one machine definition and one state of the host. A changed one is made again.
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
        let memory_bytes = u64::from(template.image.manifest.memory_mib) << 20;
        self.create_for_qemu(&template.memory_file)?.set_len(memory_bytes)?;

        let name = unique_name("template");
        let mut machine = self.empty_machine(&name).await?;
        self.create_for_qemu(&machine.sockets.console_log)?;
        let qemu_log = self.create_for_qemu(&self.log_of(&name).await)?;
        let definition =
            Definition { name: &name, disk: &disk, nvram: &nvram, ..template.definition(&machine.sockets) };
        machine.domain = Some(self.connection().await?.create_paused(definition.to_xml()).await?);
        Ok(TemplateState::Missing(TemplateBuild {
            machine,
            template,
            hypervisor: self,
            qemu_log,
            _building: building,
        }))
    }

    /// Names all that a template depends on, but for its memory and its processors.
    async fn family_of(&self, template: &Template) -> Result<String> {
        // Under KVM, the host's kernel and microcode decide which features and registers the guest gets.
        let kvm = (template.accelerator == Accelerator::Kvm).then(|| {
            let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").ok();
            (kernel, ["model name", "microcode", "flags"].map(processor))
        });
        // A package can bring another program or firmware under the same version.
        let firmware = template.image.manifest.machine.firmware().map(|[code, _]| code);
        let files = [find_program("qemu-system-x86_64"), firmware]
            .map(|path| path?.metadata().ok().map(|file| (file.len(), file.modified().ok())));
        let versions = (self.qemu_version().await?, self.connection().await?.libvirt_version().await?);
        let (manifest, sockets) = (
            Manifest { memory_mib: 0, vcpus: 0, ..template.image.manifest.clone() },
            Sockets::new(Path::new(""), Path::new(""), ""),
        );
        let definition = Definition { manifest: &manifest, ..template.definition(&sockets) }.to_xml();
        let key = blake3::hash(format!("{versions:?} {files:?} {kvm:?} {definition}").as_bytes());
        Ok(key.to_hex()[..12].to_owned())
    }
}

impl TemplateBuild<'_> {
    pub fn image(&self) -> &Image {
        &self.template.image
    }

    /// What the guest said last and, if it has stopped, what QEMU and libvirt did.
    pub async fn last_words(&self) -> String {
        let (console, mut log) = (log_tail(&self.machine.sockets.console_log), Vec::new());
        if tokio::time::timeout(Duration::from_secs(10), self.machine.until_stopped()).await.is_err() {
            return console;
        }
        let _ = (&self.qemu_log).take(1 << 20).read_to_end(&mut log);
        format!("{console}\nthe end of QEMU's log:\n{}", last_lines(&log, 3))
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
        self.hypervisor.user.allow_writing(socket)?;
        domain.monitor("migrate", json!({"uri": format!("unix:{}", socket.display())})).await?;
        let receive = async {
            let mut file = tokio::fs::File::create(template.device_state()).await?;
            tokio::io::copy(&mut listener.accept().await?.0, &mut file).await?;
            anyhow::Ok(file.sync_all().await?)
        };
        tokio::try_join!(receive, wait_for_migration(domain)).context("cannot save the template")?;
        domain.destroy().await?;

        let memory = template.is_memory_read_only.then(|| template.memory_file.clone());
        for path in [template.disk(), template.nvram()].into_iter().chain(memory).filter(|path| path.exists())
        {
            self.hypervisor.user.allow_only_reading(&path)?;
        }
        for path in [&template.disk(), &template.memory_file] {
            tokio::fs::File::open(path).await?.sync_all().await?;
        }
        let digest = seal::digest(&template.folder, &PARTS).await?;
        fs::write(template.folder.join(DIGEST), &digest)?;
        Ok(Template { digest, ..self.template })
    }
}
