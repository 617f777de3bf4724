//! `deskgate backup` and `deskgate restore`: a folder with a home's keys, database, ledger and recordings.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deskgate_store::Store;
use deskgate_vm::Image;

use crate::archive::Archive;
use crate::config::{Config, Database};
use crate::home::{Home, create_private_folder};

/// Written last, with the hash of each file.
const INDEX: &str = "backup.json";
const SQLITE: &str = "state/deskgate.sqlite";
const POSTGRESQL: &str = "state/postgresql.dump";
const LEDGER: &str = "recordings/ledger.txt";

#[derive(clap::Args)]
pub struct Options {
    /// The backup. It holds the signing key, so keep it as safe as that
    folder: PathBuf,
    #[command(flatten)]
    database: Database,
}

fn hash_of(path: &Path) -> Result<String> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().to_string())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to)
        .and_then(|_| File::open(to)?.sync_all())
        .with_context(|| format!("cannot copy {}", from.display()))
}

/// Other users can read a command line, so the password is not in it.
fn run_on_postgresql(program: &str, url: &str, flags: &[&str], file: &Path) -> Result<()> {
    let (mut url, mut command) = (reqwest::Url::parse(url)?, std::process::Command::new(program));
    command.envs(url.password().map(|password| {
        ("PGPASSWORD", percent_encoding::percent_decode_str(password).decode_utf8_lossy().into_owned())
    }));
    let _ = url.set_password(None);
    let status = command.args(["--dbname", url.as_str()]).args(flags).arg(file).status();
    ensure!(
        status.with_context(|| format!("cannot run {program}; apt install postgresql-client"))?.success(),
        "{program} failed"
    );
    Ok(())
}

/// A manager may be running.
pub async fn back_up(Options { folder, database }: Options) -> Result<()> {
    let home = Home::locate()?;
    ensure!(home.ledger_path().exists(), "there is nothing to back up in {}", home.path().display());
    ensure!(
        fs::read_dir(&folder).map_or(true, |mut files| files.next().is_none()),
        "{} is not empty",
        folder.display()
    );
    let (archive, url) = (Archive::open(&home)?, database.url(&home, &Config::load()?)?);
    for part in ["keys", "state", "recordings/open", "images"] {
        create_private_folder(folder.join(part))?;
    }
    let mut names =
        vec![PathBuf::from(if url.starts_with("sqlite:") { SQLITE } else { POSTGRESQL }), LEDGER.into()];
    match url.starts_with("sqlite:") {
        true => Store::open(&url).await?.copy_to(&folder.join(SQLITE).to_string_lossy()).await?,
        false => {
            run_on_postgresql("pg_dump", &url, &["--format=custom", "--file"], &folder.join(POSTGRESQL))?
        }
    }
    // While the ledger is locked, no session starts or closes.
    let lock = File::open(home.ledger_path())?;
    lock.lock()?;
    copy(&home.ledger_path(), &folder.join(LEDGER))?;
    let sessions = archive.sessions()?;
    for session in sessions.iter().filter(|session| archive.marker(session).exists()) {
        File::create(folder.join(names.push_mut(format!("recordings/open/{session}.dgrec").into())))?;
    }
    for key in fs::read_dir(home.path().join("keys"))? {
        let key = key?;
        copy(&key.path(), &folder.join(names.push_mut(Path::new("keys").join(key.file_name()))))?;
    }
    drop(lock);
    for session in &sessions {
        copy(
            &archive.path(session),
            &folder.join(names.push_mut(format!("recordings/{session}.dgrec").into())),
        )?;
    }
    // The others can be built again.
    for image in Image::list(home.path()).into_iter().filter(|image| image.is_handmade) {
        let own = Path::new("images").join(&image.name);
        fs::create_dir(folder.join(&own))?;
        fs::write(folder.join(names.push_mut(own.join("image.json"))), image.record()?)?;
        for file in image.files() {
            copy(&file, &folder.join(names.push_mut(own.join(file.file_name().unwrap_or_default()))))?;
        }
    }
    let index = names
        .iter()
        .map(|name| Ok((name, hash_of(&folder.join(name))?)))
        .collect::<Result<BTreeMap<_, _>>>()?;
    fs::write(folder.join(INDEX), serde_json::to_vec_pretty(&index)?)?;
    File::open(folder.join(INDEX))?.sync_all()?;
    println!("{}: the keys, the database, the ledger and {} recordings", folder.display(), sessions.len());
    Ok(())
}

pub async fn restore(Options { folder, database }: Options) -> Result<()> {
    let home = Home::locate()?;
    let index = fs::read(folder.join(INDEX))
        .with_context(|| format!("{} is no finished backup", folder.display()))?;
    let index: BTreeMap<PathBuf, String> = serde_json::from_slice(&index)?;
    for (name, hash) in &index {
        let is_inside = name.components().all(|part| matches!(part, std::path::Component::Normal(_)));
        ensure!(
            is_inside && hash_of(&folder.join(name))? == *hash,
            "{} is damaged",
            folder.join(name).display()
        );
    }
    let is_used = ["keys/signing.key", LEDGER, SQLITE].iter().any(|name| home.path().join(name).exists());
    ensure!(!is_used, "{} is in use; move it aside, or set DESKGATE_HOME", home.path().display());
    match (database.given(&Config::load()?), index.contains_key(Path::new(POSTGRESQL))) {
        (Some(url), true) => run_on_postgresql(
            "pg_restore",
            &url,
            &["--single-transaction", "--no-owner"],
            &folder.join(POSTGRESQL),
        )
        .context("the database must be empty")?,
        (_, true) => eprintln!("No --database is given, so PostgreSQL is left as it is"),
        (given, false) => ensure!(given.is_none(), "SQLite is restored into the home; give no database"),
    }
    for part in ["keys", "state", "recordings/open"] {
        home.private_folder(part)?;
    }
    for name in index.keys().filter(|name| *name != POSTGRESQL) {
        let Ok(image) = name.strip_prefix("images") else {
            copy(&folder.join(name), &home.path().join(name))?;
            continue;
        };
        if let Some(image) = image.to_str().and_then(|path| path.strip_suffix("/image.json")) {
            let source = &folder.join("images").join(image);
            let fetch = |_, to: PathBuf| async move {
                let from = source.join(to.file_name().unwrap_or_default());
                if from.exists() { copy(&from, &to) } else { Ok(()) }
            };
            Image::receive(home.path(), image, &fs::read(folder.join(name))?, fetch).await?;
        }
    }
    println!(
        "Restored into {}. Postings since the backup have no key here: compare with the ERP first",
        home.path().display()
    );
    Ok(())
}
