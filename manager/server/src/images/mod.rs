//! Building golden images, and getting them ready.

pub mod boot;
pub mod upgrade;
mod wake;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use boot::{PROGRESS, noise, switch_on_with, template, wait_until_ready};
use deskgate_vm::{HelperKind, Hypervisor, Image, Manifest, Template};
use include_dir::Dir;
pub use wake::{prepare, set_clock, wake_clone};

use crate::archive::Archive;
use crate::home::Home;
use crate::stock::{BASE, STOCK};

pub const LINUX_HELPER: &[u8] = include_bytes!(env!("DESKGATE_HELPER"));
const GTK_MODULE: &[u8] = include_bytes!(env!("DESKGATE_GTK_MODULE"));
/// These two are empty in a build without the tools for Windows.
pub const WINDOWS_HELPER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/deskgate-helper.exe"));
const RECEIPTS_PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/receipts.exe"));

pub fn windows_program(program: &'static [u8]) -> Result<&'static [u8]> {
    ensure!(
        !program.is_empty(),
        "this deskgate was built without its Windows programs; build it with `make build`"
    );
    Ok(program)
}

/// Builds whatever is missing or out of date.
pub async fn build(
    home: &Home,
    hypervisor: &Hypervisor,
    name: &str,
    from: Option<&Path>,
) -> Result<Template> {
    let sources = tempfile::tempdir_in(hypervisor.run_folder())?;
    let [base, stock, helpers] = ["base", "image", "helpers"].map(|name| sources.path().join(name));
    extract(&BASE, &base)?;
    if from.is_none() {
        let known = STOCK.iter().find(|(known, _)| *known == name).with_context(|| {
            format!(
                "{name:?} is not one of {}; give its folder with --from",
                STOCK.map(|(name, _)| name).join(", ")
            )
        });
        extract(known?.1, &stock)?;
        if name == "win32" {
            std::fs::create_dir(stock.join("files/opt"))?;
            std::fs::write(stock.join("files/opt/receipts.exe"), windows_program(RECEIPTS_PROGRAM)?)?;
        }
    }
    let source = std::path::absolute(from.unwrap_or(&stock))?;
    std::fs::create_dir(&helpers)?;
    write_helpers(Manifest::read(&source)?.helper, &helpers)?;
    let progress = |stage: &str| tracing::info!(target: PROGRESS, "{name}: {stage}");
    let image = Image::build(home.path(), name, [&base, &source, &helpers], progress).await?;
    template(hypervisor, entered(home, image)?).await
}

/// Writes the programs that a Debian guest keeps in `/usr/lib/deskgate`. Under Wine it needs both.
fn write_helpers(kind: HelperKind, folder: &Path) -> Result<()> {
    if kind != HelperKind::Absent {
        std::fs::write(folder.join("helper"), LINUX_HELPER)?;
        std::fs::write(folder.join("gtk-module.so"), GTK_MODULE)?;
    }
    if kind == HelperKind::Windows {
        std::fs::write(folder.join("helper.exe"), windows_program(WINDOWS_HELPER)?)?;
    }
    Ok(())
}

/// Enters a new version in the ledger.
pub fn entered(home: &Home, image: Image) -> Result<Image> {
    Archive::open(home)?.enter_images(std::slice::from_ref(&image)).map(|()| image)
}

fn extract(files: &Dir, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    Ok(files.extract(folder)?)
}
