//! `deskgate image upgrade`.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use deskgate_server::home::Home;
use deskgate_server::images::upgrade;
use deskgate_vm::{Hypervisor, Image};
use tokio_util::sync::CancellationToken;

use super::edit;

#[derive(clap::Args)]
pub struct Options {
    name: String,
    /// Throws away the changes of an edit that was not sealed
    #[arg(long)]
    afresh: bool,
    /// Where the console reaches a Windows machine
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

pub async fn run(
    home: &Home,
    hypervisor: &Arc<Hypervisor>,
    Options { name, afresh, listen }: Options,
    interrupted: &CancellationToken,
) -> Result<()> {
    let mut image = Image::current(home.path(), &name)?;
    ensure!(
        image.has_helper(),
        "the image {name} has no helper; add one with `deskgate image edit {name} --from FOLDER`"
    );
    if image.can_be_upgraded() {
        let work = async {
            let maintenance = upgrade::prepare(hypervisor, &image, afresh).await?;
            if image.is_upgraded_by_hand() {
                eprintln!("In Windows, sign out, log on as Administrator, and run upgrade.cmd from the CD.");
                let profile = edit::profile(&name, None)?;
                edit::attend(home, hypervisor, &maintenance, profile, listen, interrupted).await?;
            } else {
                eprintln!("{name}: installing the helper");
                let install = hypervisor.install_unattended(image.clone(), maintenance.clone());
                interrupted.run_until_cancelled(install).await.context("interrupted")??;
            }
            eprintln!("{name}: sealing");
            let finish = upgrade::finish(home, hypervisor, image, maintenance);
            interrupted.run_until_cancelled(finish).await.context("interrupted")?
        };
        image = work.await.with_context(|| format!("the image {name} is left as it was"))?;
    } else {
        eprintln!("{name}: its helper is up to date");
    }
    println!("{name} {}", image.digest);
    Ok(())
}
