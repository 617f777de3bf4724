//! The servers that a demo's guests talk to.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use deskgate_server::home::Home;
use deskgate_server::{images, stock};
use deskgate_vm::Hypervisor;
use serde_json::{Value, json};

use super::books::{self, Books};
use super::erp::{self, Erp};
use super::receipts;
use super::tasks::SHIPMENT;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Application {
    /// A goods receipt in the Tryton ERP
    Tryton,
    /// A vendor bill in GnuCash, with its book in PostgreSQL
    Gnucash,
}

/// An application whose images are built and whose server is installed.
pub enum Prepared {
    Tryton(erp::Installed),
    Gnucash,
}

impl Application {
    /// The demo's own task needs no workbench.
    pub async fn prepare(
        self,
        home: &Home,
        hypervisor: &Hypervisor,
        with_workbench: bool,
    ) -> Result<Prepared> {
        let build = |name| images::build(home, hypervisor, name, None);
        let workbench = async { if with_workbench { build("workbench").await.map(drop) } else { Ok(()) } };
        Ok(match self {
            Self::Tryton => {
                Prepared::Tryton(tokio::try_join!(build("goods-receipt"), workbench, erp::install(home))?.2)
            }
            Self::Gnucash => build("gnucash").await.map(|_| Prepared::Gnucash)?,
        })
    }
}

pub enum Backend {
    /// With the server of the `win32` program.
    Tryton(Erp, SocketAddr),
    Gnucash(Books),
}

impl Backend {
    pub async fn start(prepared: &Prepared, folder: &Path) -> Result<Self> {
        Ok(match prepared {
            Prepared::Tryton(installed) => {
                Self::Tryton(Erp::start(installed, folder).await?, receipts::serve().await?)
            }
            Prepared::Gnucash => Self::Gnucash(Books::start(folder).await?),
        })
    }

    pub fn profiles(&self) -> &'static [&'static str] {
        match self {
            Self::Tryton(..) => &["goods-receipt", "workbench", "offline", "win32", "green-screen"],
            Self::Gnucash(_) => &["gnucash", "data-proxy"],
        }
    }

    /// A stock profile, with the ports that the servers have here.
    pub fn profile(&self, name: &str) -> Result<String> {
        let source = stock::profile(name).context("a stock profile is missing")?;
        Ok(self.ports().iter().fold(source.to_owned(), |source, (usual, port)| {
            source.replace(&format!("upstream_port = {usual} "), &format!("upstream_port = {port} "))
        }))
    }

    fn ports(&self) -> Vec<(u16, u16)> {
        match self {
            Self::Tryton(erp, receipts) => vec![(8000, erp.port), (7300, receipts.port())],
            Self::Gnucash(books) => vec![(5432, books.port)],
        }
    }

    /// The file in which the profiles expect the password, and the password.
    pub fn password(&self) -> (&'static str, &str) {
        match self {
            Self::Tryton(erp, _) => ("erp-password", &erp.password),
            Self::Gnucash(books) => ("books-password", &books.password),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Tryton(erp, _) => erp.url(),
            Self::Gnucash(books) => format!("postgres://127.0.0.1:{}", books.port),
        }
    }

    pub fn account(&self) -> Value {
        let (database, user) = match self {
            Self::Tryton(..) => (erp::DATABASE, erp::USER),
            Self::Gnucash(_) => (books::DATABASE, books::USER),
        };
        let mut account =
            json!({"url": self.url(), "database": database, "user": user, "password": self.password().1});
        if let Self::Gnucash(books) = self {
            account["owner"] =
                format!("host={} port={} user=owner dbname={database}", books.folder.display(), books.port)
                    .into();
        }
        account
    }

    /// What the server itself says of the demo's task.
    pub async fn describe(&self) -> Result<String> {
        match self {
            Self::Tryton(erp, _) => erp.describe_shipment(SHIPMENT).await,
            Self::Gnucash(books) => books.describe().await,
        }
    }

    pub async fn stop(self) {
        match self {
            Self::Tryton(erp, _) => erp.stop().await,
            Self::Gnucash(books) => books.stop().await,
        }
    }
}
