//! `deskgate bench`: the main figures on this host, through the API of a manager of its own.
//! `docs/performance.md` gives the method.

mod gate;
mod receipt;
mod rig;
mod starts;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use deskgate_bench::Figures;
use deskgate_server::home::Home;
use deskgate_server::{images, stock};
use deskgate_vm::Hypervisor;
use deskgate_vm::process::find_program;

use self::rig::{IMAGE, Rig};
use crate::demo::backend::Application;
use crate::demo::site::Demo;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    /// A desktop's start, beside `virsh restore`
    Start,
    /// A logged-in ERP, from a pool and without one
    Login,
    /// A whole goods receipt, beside the same input over VNC and by xdotool
    Receipt,
    /// A click through the gate, a held step's evidence, and an approval's delivery
    Gate,
}

#[derive(clap::Args)]
pub struct Options {
    /// What to measure [default: all]
    #[arg(ignore_case = true)]
    groups: Vec<Group>,
    /// How often each start and each receipt is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=50))]
    rounds: u8,
    /// Also writes the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

async fn build_image(home: &Home, hypervisor: &Hypervisor) -> Result<()> {
    let folder = tempfile::tempdir_in(hypervisor.run_folder())?;
    [&stock::GOODS_RECEIPT, &stock::BENCH].iter().try_for_each(|files| files.extract(&folder))?;
    images::build(home, hypervisor, IMAGE, Some(folder.path())).await.map(drop)
}

pub async fn run(Options { groups, rounds, json }: Options) -> Result<()> {
    let groups = if groups.is_empty() { Group::value_variants() } else { &groups };
    ensure!(
        !groups.contains(&Group::Start) || find_program("virsh").is_some(),
        "the group `start` needs virsh; install libvirt-clients"
    );
    let (home, interrupted) = (Home::locate()?, crate::signals::interruption()?);
    let (hypervisor, mut running) = (Arc::new(Hypervisor::start(home.path()).await?), None);
    let work = async {
        let prepared = Application::Tryton.prepare(&home, &hypervisor, true).await?;
        if groups.iter().any(|group| [Group::Receipt, Group::Gate].contains(group)) {
            build_image(&home, &hypervisor).await?;
        }
        let demo =
            Demo::start(home.clone(), hypervisor.clone(), &prepared, ([127, 0, 0, 1], 0).into()).await?;
        let (rig, mut figures) = (Rig::new(running.insert(demo), rounds.into()).await?, Figures::default());
        println!("Guests run under {}.", hypervisor.accelerator(None).await?);
        for group in groups {
            match group {
                Group::Start => starts::desktop(&rig, &mut figures).await?,
                Group::Login => starts::login(&rig, &mut figures).await?,
                Group::Receipt => receipt::measure(&rig, &mut figures).await?,
                Group::Gate => gate::measure(&rig, &mut figures).await?,
            }
        }
        json.as_deref().map_or(Ok(()), |path| figures.save(path))
    };
    let result = interrupted.run_until_cancelled(Box::pin(work)).await;
    if let Some(demo) = running {
        demo.manager.shut_down().await;
        demo.backend.stop().await;
    }
    hypervisor.shut_down().await;
    result.context("interrupted; the VMs, the ERP and the manager are gone")?
}
