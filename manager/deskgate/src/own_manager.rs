//! A manager that one command runs for itself, for a person who works in a VM by hand.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use deskgate_api::{NewSession, Role};
use deskgate_recordings::ledger::MAINTENANCE_TEAM;
use deskgate_server::home::{Home, create_private_folder, local_user};
use deskgate_server::http;
use deskgate_server::manager::{ImageUse, Manager, Settings};
use deskgate_server::profiles::Profiles;
use deskgate_server::session::{Handle, VM_STOPPED};
use deskgate_store::{ALL_PROFILES, Identity, Store};
use deskgate_vm::Hypervisor;
use deskgate_vm::process::Group;

use crate::console;

pub struct OwnManager {
    pub manager: Arc<Manager>,
    pub url: String,
}

/// A session that the person has taken over.
pub struct Seat {
    pub id: String,
    pub session: Handle,
    _console: Option<Group>,
}

pub fn local(role: Role) -> Identity {
    Identity {
        role,
        principal: local_user(),
        team: MAINTENANCE_TEAM.into(),
        profiles: vec![ALL_PROFILES.into()],
        session: None,
    }
}

impl OwnManager {
    pub async fn start(
        home: &Home,
        hypervisor: &Arc<Hypervisor>,
        profiles: Profiles,
        image_use: ImageUse,
        listen: SocketAddr,
    ) -> Result<Self> {
        let listener = http::listen(listen).await?;
        let folder = create_private_folder(hypervisor.run_folder().join(MAINTENANCE_TEAM))?;
        let store = Store::open(&Store::sqlite_url(&folder.join("deskgate.sqlite"))).await?;
        let settings = Settings { image_use, ..Settings::default() };
        let manager = Manager::start(home.clone(), hypervisor.clone(), store, profiles, settings).await?;
        let url = listener.url()?;
        http::serve(listener, manager.clone()).await?;
        Ok(Self { manager, url })
    }

    pub async fn token(&self, role: Role) -> Result<String> {
        deskgate_server::tokens::grant(&self.manager.home, &self.manager.store, &local(role)).await
    }

    /// Starts a session, and opens it in the console.
    pub async fn seat_person(&self, profile: &str, task: String) -> Result<Seat> {
        // A reviewer can take over, but cannot start a second VM.
        let (person, new) =
            (local(Role::Reviewer), NewSession { profile: profile.into(), task, ..NewSession::default() });
        let id = self
            .manager
            .start_session(person.clone(), new)
            .await
            .map_err(|problem| anyhow!("{problem}"))?
            .session
            .id;
        let session = self.manager.live_session(&id).context(VM_STOPPED)?;
        session.take_over(person.principal).await.map_err(|problem| anyhow!("{problem}"))?;
        let (url, token) = (&self.url, self.token(Role::Reviewer).await?);
        println!("DESKGATE_URL={url} DESKGATE_TOKEN={token} deskgate-console --session {id}");
        let console = console::open(url, &token, &["--session", &id]);
        if console.is_none() {
            eprintln!("Run that line where there is a display.");
        }
        Ok(Seat { id, session, _console: console })
    }
}
