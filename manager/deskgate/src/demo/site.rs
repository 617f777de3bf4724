//! The demo's running parts: the ERP, the receipts server and a manager with the stock profiles.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use deskgate_api::Role;
use deskgate_server::home::{Home, create_private_folder};
use deskgate_server::manager::{ImageUse, Manager, Settings};
use deskgate_server::{http, images, profiles};
use deskgate_store::{ALL_PROFILES, Identity, Store};
use deskgate_vm::Hypervisor;

use super::erp::{self, Erp};
use super::receipts;

pub const PROFILES: [&str; 5] = ["goods-receipt", "workbench", "offline", "win32", "green-screen"];

pub struct Demo {
    pub home: Home,
    pub url: String,
    pub erp: Erp,
    /// The server of the `win32` program.
    pub receipts: SocketAddr,
    pub manager: Arc<Manager>,
}

impl Demo {
    pub async fn start(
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

    pub async fn token(&self, role: Role, principal: &str) -> Result<String> {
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
