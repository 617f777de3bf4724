//! The demo's running parts: the application's servers, and a manager with the stock profiles.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use deskgate_api::Role;
use deskgate_server::home::{Home, create_private_folder};
use deskgate_server::manager::{ImageUse, Manager, Settings};
use deskgate_server::{http, profiles};
use deskgate_store::{ALL_PROFILES, Identity, Store};
use deskgate_vm::Hypervisor;

use super::backend::{Backend, Prepared};

pub struct Demo {
    pub home: Home,
    pub url: String,
    pub backend: Backend,
    pub manager: Arc<Manager>,
    /// Of its profiles.
    pub folder: PathBuf,
}

impl Demo {
    pub async fn start(
        home: Home,
        hypervisor: Arc<Hypervisor>,
        prepared: &Prepared,
        listen: SocketAddr,
    ) -> Result<Demo> {
        let listener = http::listen(listen).await?;
        let backend = Backend::start(prepared, &hypervisor.run_folder().join("erp")).await?;
        let folder = create_private_folder(hypervisor.run_folder().join("demo"))?;
        let (file, password) = backend.password();
        std::fs::write(folder.join(file), password)?;
        for name in backend.profiles() {
            std::fs::write(folder.join(format!("{name}.toml")), backend.profile(name)?)?;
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
        Ok(Demo { home, url, backend, manager, folder })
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
