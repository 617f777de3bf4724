//! `deskgate demo`: a real ERP, a manager and the demo profiles, all thrown away afterwards.
//! Only the recordings stay.

mod agent;
mod erp;
mod picture;
mod receipts;
mod review;
mod story;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use deskgate_api::Role;
use deskgate_server::home::{Home, create_private_folder};
use deskgate_server::manager::{ImageUse, Manager, Settings};
use deskgate_server::{http, images, profiles};
use deskgate_store::{ALL_PROFILES, Identity, Store};
use deskgate_vm::Hypervisor;
use serde_json::json;

use self::erp::Erp;

const PROFILES: [&str; 5] = ["goods-receipt", "workbench", "offline", "win32", "green-screen"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Verdict {
    Approve,
    Reject,
}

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

struct Demo {
    home: Home,
    url: String,
    erp: Erp,
    /// The server of the `win32` program.
    receipts: SocketAddr,
    manager: Arc<Manager>,
}

impl Demo {
    async fn token(&self, role: Role, principal: &str) -> Result<String> {
        let identity = Identity {
            role,
            principal: principal.to_owned(),
            team: "demo".into(),
            profiles: vec![ALL_PROFILES.into()],
            session: None,
        };
        deskgate_server::tokens::grant(&self.home, &self.manager.store, &identity).await
    }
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
        let demo = running.insert(start(home.clone(), hypervisor.clone(), &installed, options.listen).await?);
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

async fn start(
    home: Home,
    hypervisor: Arc<Hypervisor>,
    installed: &erp::Installed,
    listen: SocketAddr,
) -> Result<Demo> {
    let listener = http::listen(listen).await?;
    let erp = Erp::start(installed, &hypervisor.run_folder().join("erp")).await?;
    let folder = create_private_folder(hypervisor.run_folder().join("demo"))?;
    std::fs::write(folder.join("erp-password"), &erp.password)?;
    let receipts = receipts::serve().await?;
    for name in PROFILES {
        let source = images::stock_profile(name).context("a stock profile is missing")?;
        let source = [(8000, erp.port), (7300, receipts.port())].iter().fold(
            source.to_owned(),
            |source, (usual, port)| {
                source.replace(&format!("upstream_port = {usual} "), &format!("upstream_port = {port} "))
            },
        );
        std::fs::write(folder.join(format!("{name}.toml")), source)?;
    }
    let store = Store::open(&Store::sqlite_url(&folder.join("deskgate.sqlite"))).await?;
    let manager = Manager::start(
        home.clone(),
        hypervisor,
        store,
        profiles::load_folder(&folder)?,
        Settings { image_use: ImageUse::StockOnDemand, ..Settings::default() },
    )
    .await?;
    let url = listener.url()?;
    http::serve(listener, manager.clone()).await?;
    Ok(Demo { home, url, erp, receipts, manager })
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
