//! `deskgate image edit`: a maintenance VM behind a manager of its own. No agent gets a token for
//! it, and the person's work in it is recorded like any takeover.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_gate::profile::Profile;
use deskgate_server::home::Home;
use deskgate_server::manager::ImageUse;
use deskgate_server::session::VM_STOPPED;
use deskgate_server::{images, profiles};
use deskgate_vm::{Hypervisor, Image, Maintenance, Manifest};
use tokio_util::sync::CancellationToken;

use crate::own_manager::OwnManager;

const PROFILE: &str = "maintenance";

#[derive(clap::Args)]
pub struct Options {
    name: String,
    /// An ISO, a file or a folder, which the VM gets as a CD
    #[arg(long, value_name = "PATH")]
    files: Option<PathBuf>,
    /// A folder whose image.toml takes the place of the image's
    #[arg(long, value_name = "FOLDER")]
    from: Option<PathBuf>,
    /// A profile whose one host the VM may reach [default: no network]
    #[arg(long, value_name = "FILE")]
    egress: Option<PathBuf>,
    /// Seals the result under another name, and leaves this image as it is
    #[arg(long = "as", value_name = "NAME")]
    new_name: Option<String>,
    /// Throws away the changes of an earlier edit that was not sealed
    #[arg(long)]
    afresh: bool,
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

/// No rules, no secrets and the widest limits.
pub fn profile(image: &str, egress: Option<&Path>) -> Result<Profile> {
    let mut source =
        format!("image = '{image}'\nlimits = {{ session_seconds = 86400, recording_mib = 65536 }}\n");
    let other = egress.map(profiles::load).transpose()?;
    if let Some(other) = &other {
        source += &format!("# The one host is that of the profile {}.\n", other.blake3());
        ensure!(other.egress.is_some(), "that profile has no [egress] host");
    }
    let profile = Profile::parse(source.as_bytes()).map_err(|mistakes| anyhow!("{mistakes:?}"))?;
    Ok(Profile { egress: other.and_then(|other| other.egress), folder: PROFILE.into(), ..profile })
}

pub async fn run(
    home: &Home,
    hypervisor: &Arc<Hypervisor>,
    options: Options,
    interrupted: &CancellationToken,
) -> Result<()> {
    let (image, new_name) =
        (Image::current(home.path(), &options.name)?, options.new_name.as_ref().unwrap_or(&options.name));
    deskgate_vm::check_image_name(new_name)?;
    ensure!(
        *new_name == image.name || Image::current(home.path(), new_name).is_err(),
        "there is an image {new_name} already"
    );
    let manifest = options.from.as_deref().map_or(Ok(image.manifest.clone()), Manifest::read)?;
    let profile = profile(&options.name, options.egress.as_deref())?;
    let edit = hypervisor.prepare_edit(&image, manifest, options.files.as_deref(), options.afresh).await?;
    if edit.is_resumed {
        eprintln!("Going on with the changes of an earlier edit; --afresh drops them");
    }
    let unsealed = "nothing was sealed; the next `image edit` goes on with the changes";
    attend(home, hypervisor, &edit, profile, options.listen, interrupted).await.context(unsealed)?;

    hypervisor.finish_clean_ups().await;
    eprintln!("{new_name}: sealing");
    let sealed =
        images::entered(home, image.seal_edit(home.path(), new_name, edit).await.context(unsealed)?)?;
    println!("{new_name} {}", sealed.digest);
    Ok(())
}

/// Hands the maintenance machine to the person, and returns once they have switched it off.
pub async fn attend(
    home: &Home,
    hypervisor: &Arc<Hypervisor>,
    edit: &Maintenance,
    profile: Profile,
    listen: SocketAddr,
    interrupted: &CancellationToken,
) -> Result<()> {
    let (name, profiles) = (profile.image.clone(), [(PROFILE.to_owned(), profile.into())].into());
    let own =
        OwnManager::start(home, hypervisor, profiles, ImageUse::Maintenance(edit.clone().into()), listen)
            .await?;
    let worked = interrupted.run_until_cancelled(work(&own, &name)).await;
    own.manager.shut_down().await;
    worked.context("interrupted")?
}

/// Returns once the guest has switched itself off.
async fn work(own: &OwnManager, name: &str) -> Result<()> {
    let seat = own.seat_person(PROFILE, format!("Edit the image {name} by hand")).await?;
    eprintln!("Switch the guest off from inside to seal it. Ctrl-C seals nothing.");
    let reason = seat.session.until_ended().await;
    ensure!(
        reason == VM_STOPPED && own.manager.hypervisor.switched_itself_off(&seat.id).await,
        "{reason}, but not from inside"
    );
    Ok(())
}
