//! `deskgate key`.

use anyhow::Result;
use deskgate_recordings::keyring::{Keyring, own_file};
use deskgate_recordings::trusted_keys;
use deskgate_server::home::{Home, local_user};

use crate::output::write_out;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Prints the public signing key, and then the retired ones
    List {
        /// Lists the keys that open recordings instead, each with the file of its secret half
        #[arg(long)]
        recordings: bool,
    },
    /// Destroys the secret signing key for a new one; running sessions finish with the old
    Rotate {
        /// Encrypts later recordings to a new key instead; the old one stays, for the earlier ones
        #[arg(long)]
        recordings: bool,
    },
}

pub fn run(command: Command) -> Result<()> {
    let home = Home::locate()?;
    let (ledger, folder) = (home.ledger()?, home.path().join("keys"));
    match command {
        Command::List { recordings: false } => {
            let current = ledger.signing_key()?.public();
            let retired = trusted_keys(&[])?
                .into_iter()
                .filter(|key| *key != current)
                .map(|key| format!("{key}  retired\n"));
            write_out(format!("{current}  current\n{}", retired.collect::<String>()).as_bytes())
        }
        Command::List { recordings: true } => {
            let current = ledger.recording_recipient()?.short_name();
            let mut all = Vec::from_iter(Keyring::of_folder(&folder)?.identities().into_keys());
            all.sort_by_key(|key| *key != current);
            let line = |key: &String| {
                format!(
                    "{key}  {}  {}\n",
                    if *key == current { "current" } else { "other  " },
                    own_file(&folder, key).display()
                )
            };
            write_out(String::from_iter(all.iter().map(line)).as_bytes())
        }
        Command::Rotate { recordings: false } => {
            println!("{}", ledger.rotate_key()?);
            eprintln!(
                "Give this key to your auditors. They need the earlier ones too, for what those signed."
            );
            Ok(())
        }
        Command::Rotate { recordings: true } => {
            println!("{}", ledger.rotate_recording_key(local_user())?.short_name());
            eprintln!("Take a backup now: no earlier one can open the recordings from here on.");
            Ok(())
        }
    }
}
