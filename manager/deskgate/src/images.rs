//! The stock images, which the manager carries inside itself, and the making of templates.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_api::EventKind;
use deskgate_desktop::Helper;
use deskgate_gate::profile::Pattern;
use deskgate_gateway::{Gateway, Report, Watch};
use deskgate_vm::{Hypervisor, Image, Machine, Manifest, Template, TemplateState};
use include_dir::{Dir, include_dir};

use crate::home::Home;

const HELPER: &[u8] = include_bytes!(env!("DESKGATE_HELPER"));
static BASE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/base");
pub static GOODS_RECEIPT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/goods-receipt");
static WORKBENCH: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/workbench");
pub static STOCK: [(&str, &Dir); 2] = [("goods-receipt", &GOODS_RECEIPT), ("workbench", &WORKBENCH)];

const BOOT_LIMIT: Duration = Duration::from_secs(600);

/// Builds whatever is missing or out of date, with progress on standard error.
pub async fn build(
    home: &Home,
    hypervisor: &Hypervisor,
    name: &str,
    from: Option<&Path>,
) -> Result<Template> {
    let sources = tempfile::tempdir_in(hypervisor.run_folder())?;
    let [base, stock, helper] = ["base", "image", "helper"].map(|name| sources.path().join(name));
    extract(&BASE, &base)?;
    std::fs::write(&helper, HELPER)?;
    if from.is_none() {
        let known = STOCK.iter().find(|(known, _)| *known == name);
        extract(
            known
                .with_context(|| {
                    format!("{name:?} is not goods-receipt or workbench; give its folder with --from")
                })?
                .1,
            &stock,
        )?;
    }
    let source = std::path::absolute(from.unwrap_or(&stock))?;
    let progress = |stage: &str| eprintln!("{name}: {stage}");
    let image = Image::build(home.path(), name, [&base, &source, &helper], progress).await?;
    crate::archive::Archive::open(home)?.enter_images(std::slice::from_ref(&image))?;
    template(hypervisor, image).await
}

pub fn extract(files: &Dir, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    Ok(files.extract(folder)?)
}

pub fn noise(manifest: &Manifest) -> Vec<Pattern> {
    manifest.known_noise.iter().flat_map(|pattern| pattern.trim().parse()).collect()
}

/// Boots the image to make its template, unless there is one that fits.
pub async fn template(hypervisor: &Hypervisor, image: Image) -> Result<Template> {
    let (name, manifest, helper_version) = (image.name.clone(), image.manifest.clone(), image.helper_version);
    let build = match hypervisor.template(image).await? {
        TemplateState::Ready(template) => return Ok(template),
        TemplateState::Missing(build) => build,
    };
    eprintln!("{name}: booting to make the memory template, once");
    let wire = tokio::net::UnixStream::connect(&build.machine.sockets().network).await?;
    let (_gateway, mut reports) =
        Gateway::attach(wire, None, Watch { noise: noise(&manifest), ..Watch::default() });
    let image_name = name.clone();
    tokio::spawn(async move {
        while let Some(report) = reports.recv().await {
            if let Report::Event(event @ EventKind::EgressDenied { noise: false, .. }) = report {
                tracing::warn!("the image {image_name} uses the network by itself: {}", event.describe());
            }
        }
    });
    let booted = tokio::time::timeout(BOOT_LIMIT, boot(&build.machine, &manifest, helper_version)).await;
    let booted = booted
        .with_context(|| format!("no {} {:?} appeared", manifest.ready.role, manifest.ready.name))
        .and_then(|booted| booted);
    let _connected_while_saving =
        booted.with_context(|| format!("{name} did not come up; {}", build.console_tail()))?;
    build.save().await
}

async fn boot(machine: &Machine, manifest: &Manifest, helper_version: u32) -> Result<Helper> {
    let helper = Helper::connect(&machine.sockets().helper, helper_version).await?;
    machine.resume().await?;
    let (screen, _input) = deskgate_desktop::connect(&machine.sockets().vnc, helper.clone()).await?;
    let is_ready = |control: &deskgate_helper_protocol::Control| {
        control.role.eq_ignore_ascii_case(manifest.ready.role.trim())
            && control.name.eq_ignore_ascii_case(manifest.ready.name.trim())
    };
    while !helper
        .elements()
        .await
        .inspect_err(|error| tracing::info!("not up yet: {error}"))
        .is_ok_and(|controls| controls.iter().any(is_ready))
    {
        anyhow::ensure!(!screen.is_closed(), "the VM stopped");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    screen.still(Duration::from_secs(2), Duration::from_secs(20)).await;
    helper.settle().await?;
    let size = screen.frame().size();
    anyhow::ensure!(
        size == manifest.screen,
        "its screen is {}x{}, not as the manifest says",
        size.width,
        size.height
    );
    Ok(helper)
}
