//! The options that several commands share.

use std::path::PathBuf;

use anyhow::Result;
use deskgate_recordings::timestamps::{Authorities, USUAL_MAX_DELAY_HOURS};
use deskgate_server::config::Config;
use deskgate_server::home::Home;
use deskgate_server::profiles::{Profiles, load_folder};
use deskgate_store::Store;

#[derive(clap::Args)]
pub struct ProfileFolder {
    /// The folder of NAME.toml profiles [default: profiles under DESKGATE_HOME]
    #[arg(long, env = "DESKGATE_PROFILES", value_name = "FOLDER")]
    profiles: Option<PathBuf>,
}

impl ProfileFolder {
    pub fn load(&self, home: &Home) -> Result<Profiles> {
        load_folder(&self.profiles.clone().unwrap_or_else(|| home.path().join("profiles")))
    }
}

#[derive(clap::Args)]
pub struct Database {
    /// A sqlite:// or postgres:// address [default: the configuration's, or SQLite under DESKGATE_HOME]
    #[arg(long, env = "DESKGATE_DATABASE", value_name = "URL", hide_env_values = true, global = true)]
    database: Option<String>,
}

impl Database {
    pub fn given(&self, config: &Config) -> Option<String> {
        self.database.clone().or(config.database.clone().map(|url| url.0))
    }

    pub fn url(&self, home: &Home, config: &Config) -> Result<String> {
        home.database_url(self.given(config))
    }

    pub async fn open(&self, home: &Home) -> Result<Store> {
        Ok(Store::open_or_create(&self.url(home, &Config::load()?)?).await?)
    }
}

#[derive(clap::Args)]
pub struct Keys {
    /// A public key in hexadecimal, a file with one, or a folder of .pub files; repeat for more [default: this installation's keys]
    #[arg(long = "key", value_name = "KEY")]
    pub keys: Vec<String>,
}

#[derive(clap::Args)]
pub struct Time {
    /// Also requires timestamps by the authority that has this certificate, or one that this has issued; repeat for more
    #[arg(long, value_name = "CERTIFICATE")]
    authority: Vec<PathBuf>,
    /// How long after the time that it gives anything may have been timestamped
    #[arg(long, value_name = "N", default_value_t = USUAL_MAX_DELAY_HOURS, requires = "authority")]
    max_delay_hours: u32,
}

impl Time {
    pub fn authorities(&self) -> Result<Option<Authorities>> {
        Authorities::read(&self.authority, self.max_delay_hours).map_err(anyhow::Error::msg)
    }
}

pub fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        .ok_or("give NAME=VALUE")
}
