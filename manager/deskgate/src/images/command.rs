//! `deskgate image`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use deskgate_server::bucket::Bucket;
use deskgate_server::config::Config;
use deskgate_server::home::Home;
use deskgate_server::images::{self, LINUX_HELPER, WINDOWS_HELPER, windows_program};
use deskgate_vm::{HelperKind, Hypervisor, Image, Manifest};

use super::{check, edit, scaffold, upgrade};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Makes a folder with a manifest and a profile to start from
    New {
        name: String,
        #[arg(long, default_value = "debian", ignore_case = true)]
        kind: scaffold::Kind,
    },
    /// Builds an image and its memory template, unless they are up to date
    Build {
        /// goods-receipt, gnucash, workbench, win32, green-screen, portal, or a name for your own
        name: String,
        /// A folder with image.toml, files/ and perhaps provision.sh
        #[arg(long, value_name = "FOLDER")]
        from: Option<PathBuf>,
    },
    /// Makes an image of a qcow2, VMDK, VHDX or raw disk
    Import {
        name: String,
        disk: PathBuf,
        /// A folder with image.toml [default: emulated devices and no helper]
        #[arg(long, value_name = "FOLDER")]
        from: Option<PathBuf>,
        /// The UEFI variables that go with the disk, such as Packer's efivars.fd
        #[arg(long, value_name = "FILE")]
        nvram: Option<PathBuf>,
    },
    /// Opens a maintenance VM in the console, and seals its disk as a new version
    Edit(edit::Options),
    /// Brings an image's helper up to date in a maintenance VM, and keeps all else on its disk
    Upgrade(upgrade::Options),
    /// Proves that an image boots, clones, takes input and reports fields, and lists what it tries to contact
    Check {
        name: String,
        /// Where its screen is saved [default: NAME.png]
        #[arg(long, value_name = "FILE")]
        screenshot: Option<PathBuf>,
        /// How long it is watched for contacts once it is up
        #[arg(long, value_name = "SECONDS", default_value_t = 15)]
        watch: u16,
    },
    /// Copies an image to the configuration's store, from which every host takes it
    Push { name: String },
    /// Lists the images
    List,
    /// Removes an image, with all of its versions
    Remove { name: String },
    /// Writes out the guest helper, to install in a system of your own
    Helper {
        /// linux or windows
        system: HelperKind,
        file: PathBuf,
    },
}

pub async fn run(command: Command) -> Result<()> {
    let home = Home::locate()?;
    match command {
        Command::New { name, kind } => scaffold::run(&name, kind),
        Command::List => {
            for Image { name, manifest, digest, built, helper_version, .. } in Image::list(home.path()) {
                let helper = match (manifest.helper, helper_version) {
                    (HelperKind::Absent, _) => "no helper".to_owned(),
                    (_, Some(version)) => format!("helper {version}"),
                    (_, None) => "helper ?".to_owned(),
                };
                let (size, memory) = (manifest.screen, manifest.memory_mib);
                println!(
                    "{name:<20} {}x{} {memory:>5} MiB  {helper:<9}  built {built:.0}  {digest}",
                    size.width, size.height
                );
            }
            Ok(())
        }
        Command::Push { name } => {
            let bucket = Bucket::open(&Config::load()?).await?.context("the configuration has no [store]")?;
            until_interrupted(bucket.push_image(&Image::current(home.path(), &name)?)).await
        }
        Command::Remove { name } => Image::remove(home.path(), &name).await,
        Command::Helper { system, file } => {
            let program = match system {
                HelperKind::Linux => LINUX_HELPER,
                HelperKind::Windows => windows_program(WINDOWS_HELPER)?,
                HelperKind::Absent => bail!("there is a helper for linux and one for windows"),
            };
            std::fs::write(&file, program).with_context(|| format!("cannot write {}", file.display()))
        }
        Command::Import { name, disk, from, nvram } => {
            let manifest = from.as_deref().map(Manifest::read).transpose()?;
            let import = Image::import(home.path(), &name, &disk, manifest, nvram.as_deref());
            let image = images::entered(&home, until_interrupted(import).await?)?;
            println!("{name} {}", image.digest);
            eprintln!("It has not been booted yet; run `deskgate image check {name}`");
            Ok(())
        }
        Command::Build { name, from } => {
            with_hypervisor(&home, async |hypervisor| {
                let template =
                    until_interrupted(images::build(&home, hypervisor, &name, from.as_deref())).await?;
                println!("{name} {}", template.image.digest);
                Ok(())
            })
            .await
        }
        Command::Check { name, screenshot, watch } => {
            let (screenshot, watch) =
                (screenshot.unwrap_or(format!("{name}.png").into()), Duration::from_secs(watch.into()));
            with_hypervisor(&home, async |hypervisor| {
                until_interrupted(check::run(&home, hypervisor, &name, &screenshot, watch)).await
            })
            .await
        }
        Command::Upgrade(options) => {
            with_hypervisor(&home, async |hypervisor| {
                upgrade::run(&home, hypervisor, options, &crate::signals::interruption()?).await
            })
            .await
        }
        Command::Edit(options) => {
            with_hypervisor(&home, async |hypervisor| {
                edit::run(&home, hypervisor, options, &crate::signals::interruption()?).await
            })
            .await
        }
    }
}

async fn until_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    crate::signals::interruption()?.run_until_cancelled(work).await.context("interrupted")?
}

async fn with_hypervisor(home: &Home, work: impl AsyncFnOnce(&Arc<Hypervisor>) -> Result<()>) -> Result<()> {
    let hypervisor = Arc::new(Hypervisor::start(home.path()).await?);
    let result = work(&hypervisor).await;
    hypervisor.shut_down().await;
    result
}
