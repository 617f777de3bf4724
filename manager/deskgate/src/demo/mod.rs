//! `deskgate demo`: a real ERP, a manager and the demo profiles, all thrown away afterwards.
//! Only the recordings stay.

mod agent;
mod erp;
mod picture;
mod receipts;
mod review;
mod site;
mod story;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, bail};
use deskgate_api::Role;
use deskgate_server::home::Home;
use deskgate_server::images;
use deskgate_vm::Hypervisor;
use serde_json::json;

use self::review::Verdict;
use self::site::{Demo, PROFILES};

#[derive(clap::Args)]
pub struct Options {
    /// Runs only the ERP and the manager, for your own agent, until stopped
    #[arg(long)]
    serve: bool,
    /// Prints the address, the tokens and the ERP account as one line of JSON
    #[arg(long, requires = "serve")]
    json: bool,
    /// Decides without a person, for a machine with no display and no terminal
    #[arg(long, conflicts_with = "serve", ignore_case = true)]
    decision: Option<Verdict>,
    /// Builds the images and the ERP, and stops
    #[arg(long, conflicts_with_all = ["serve", "decision"])]
    prepare: bool,
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

pub async fn run(options: Options) -> Result<()> {
    let (home, interrupted) = (Home::locate()?, crate::signals::interruption()?);
    let hypervisor = Arc::new(Hypervisor::start(home.path()).await?);
    let mut running = None;
    let work = async {
        let installed = prepare(&home, &hypervisor).await?;
        if options.prepare {
            return Ok(None);
        }
        let demo =
            running.insert(Demo::start(home.clone(), hypervisor.clone(), &installed, options.listen).await?);
        if options.serve {
            serve(demo, options.json).await.map(|()| None)
        } else {
            story::tell(demo, options.decision).await.map(Some)
        }
    };
    let mut result = interrupted.run_until_cancelled(work).await;
    if let Some(review) = result.as_mut().and_then(|result| result.as_mut().ok()?.take()) {
        interrupted.run_until_cancelled(review.close()).await;
    }
    if let Some(demo) = running {
        demo.manager.shut_down().await;
        demo.erp.stop().await;
    }
    hypervisor.shut_down().await;
    match result {
        None if !options.serve => bail!("interrupted; the VM, the ERP and the manager are gone"),
        result => result.transpose().map(drop),
    }
}

async fn prepare(home: &Home, hypervisor: &Hypervisor) -> Result<erp::Installed> {
    let build = |name| images::build(home, hypervisor, name, None);
    Ok(tokio::try_join!(build("goods-receipt"), build("workbench"), erp::install(home))?.2)
}

async fn serve(demo: &Demo, as_json: bool) -> Result<()> {
    let mut tokens = serde_json::Map::new();
    for role in [Role::Admin, Role::Operator, Role::Reviewer, Role::Auditor] {
        tokens.insert(role.to_string(), demo.token(role, &format!("demo-{role}")).await?.into());
    }
    let erp = &demo.erp;
    if as_json {
        let erp =
            json!({"url": erp.url(), "database": erp::DATABASE, "user": erp::USER, "password": erp.password});
        println!("{}", json!({"url": demo.url, "tokens": tokens, "erp": erp, "win32_server": demo.receipts}));
    } else {
        println!("Manager   {} (profiles {})", demo.url, PROFILES.join(", "));
        tokens.iter().for_each(|(role, token)| println!("{role:<9} {}", token.as_str().unwrap_or_default()));
        println!(
            "ERP       {}, database {}, user {}, password {}\nStop with Ctrl-C.",
            erp.url(),
            erp::DATABASE,
            erp::USER,
            erp.password
        );
    }
    std::future::pending().await
}
