//! `deskgate demo`: a real ERP, a manager and the demo profiles, all thrown away afterwards.
//! Only the recordings stay.

mod agent;
pub mod backend;
mod books;
pub mod erp;
mod picture;
mod receipts;
mod review;
pub mod site;
mod story;
mod tasks;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, bail};
use deskgate_api::Role;
use deskgate_server::home::Home;
use deskgate_vm::Hypervisor;
use serde_json::json;

use self::backend::{Application, Backend};
use self::review::Verdict;
use self::site::Demo;

#[derive(clap::Args)]
pub struct Options {
    /// The application to work in
    #[arg(long, default_value = "tryton", ignore_case = true)]
    app: Application,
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
        let prepared = options.app.prepare(&home, &hypervisor, options.serve || options.prepare).await?;
        if options.prepare {
            return Ok(None);
        }
        let demo =
            running.insert(Demo::start(home.clone(), hypervisor.clone(), &prepared, options.listen).await?);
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
        demo.backend.stop().await;
    }
    hypervisor.shut_down().await;
    match result {
        None if !options.serve => bail!("interrupted; the VM, the ERP and the manager are gone"),
        result => result.transpose().map(drop),
    }
}

async fn serve(demo: &Demo, as_json: bool) -> Result<()> {
    let mut tokens = serde_json::Map::new();
    for role in [Role::Admin, Role::Operator, Role::Reviewer, Role::Auditor] {
        tokens.insert(role.to_string(), demo.token(role, &format!("demo-{role}")).await?.into());
    }
    let erp = demo.backend.account();
    if as_json {
        let mut all = json!({"url": demo.url, "tokens": tokens, "erp": erp});
        if let Backend::Tryton(_, receipts) = demo.backend {
            all["win32_server"] = json!(receipts);
        }
        println!("{all}");
    } else {
        println!("Manager   {} (profiles {})", demo.url, demo.backend.profiles().join(", "));
        tokens.iter().for_each(|(role, token)| println!("{role:<9} {}", token.as_str().unwrap_or_default()));
        let [url, database, user, password] =
            ["url", "database", "user", "password"].map(|key| erp[key].as_str().unwrap_or_default());
        println!("ERP       {url}, database {database}, user {user}, password {password}\nStop with Ctrl-C.");
    }
    std::future::pending().await
}
