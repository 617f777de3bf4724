//! A backup: a folder with a home's keys, database, ledger and recordings.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deskgate_recordings::timestamps;
use deskgate_store::Store;
use deskgate_vm::Image;

use crate::archive::Archive;
use crate::home::{Home, create_private_folder};

/// The index holds the hash of each file, and is written last.
pub(crate) const INDEX: &str = "backup.json";
pub(crate) const SQLITE: &str = "state/deskgate.sqlite";
pub(crate) const POSTGRESQL: &str = "state/postgresql.dump";
pub(crate) const LEDGER: &str = "recordings/ledger.txt";

pub(crate) fn hash_of(path: &Path) -> Result<String> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().to_string())
}

pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to)
        .and_then(|_| File::open(to)?.sync_all())
        .with_context(|| format!("cannot copy {}", from.display()))
}

/// Other users can read a command line, so the password is not in it.
pub(crate) fn run_on_postgresql(program: &str, url: &str, flags: &[&str], file: &Path) -> Result<()> {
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

fn recording_name(session: &str) -> PathBuf {
    format!("recordings/{session}.dgrec").into()
}

/// Opens a recording up to its present length, after which a deletion cannot take it away. Gives `None`
/// if it has been deleted already.
fn open_recording(archive: &Archive, session: &str) -> Result<Option<io::Take<File>>> {
    match File::open(archive.path(session)).and_then(|file| Ok((file.metadata()?.len(), file))) {
        Ok((bytes, file)) => Ok(Some(file.take(bytes))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read the recording of {session}")),
    }
}

fn save_recording(mut recording: io::Take<File>, folder: &Path, session: &str) -> Result<()> {
    let path = folder.join(recording_name(session));
    File::create(&path)
        .and_then(|mut file| io::copy(&mut recording, &mut file).and_then(|_| file.sync_all()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Closed recordings never change, so the slow bulk of a backup needs no lock. Gives the sessions that it
/// copied.
fn copy_closed_recordings(archive: &Archive, folder: &Path) -> Result<BTreeSet<String>> {
    let mut copied = BTreeSet::new();
    for session in archive.sessions()?.into_iter().filter(|session| !archive.marker(session).exists()) {
        if let Some(recording) = open_recording(archive, &session)? {
            save_recording(recording, folder, &session)?;
            copied.insert(session);
        }
    }
    Ok(copied)
}

/// Copies the ledger and the keys, and brings the recordings that were `copied` into line with that
/// ledger. Gives the files' names, and how many are recordings.
fn copy_ledger_with_its_recordings(
    home: &Home,
    archive: &Archive,
    folder: &Path,
    copied: BTreeSet<String>,
) -> Result<(Vec<PathBuf>, usize)> {
    // While the ledger is locked, no session starts or closes, and no deletion begins.
    let lock = File::open(home.ledger_path())?;
    lock.lock()?;
    let (mut names, mut newer) = (vec![PathBuf::from(LEDGER)], Vec::new());
    let mut sessions: BTreeSet<_> = archive.sessions()?.into_iter().collect();
    for session in sessions.difference(&copied).cloned().collect::<Vec<_>>() {
        match open_recording(archive, &session)? {
            Some(recording) => newer.push((archive.marker(&session).exists(), session, recording)),
            None => _ = sessions.remove(&session),
        }
    }
    copy(&home.ledger_path(), &folder.join(LEDGER))?;
    for key in fs::read_dir(home.path().join("keys"))? {
        let key = key?;
        copy(&key.path(), &folder.join(names.push_mut(Path::new("keys").join(key.file_name()))))?;
    }
    drop(lock);

    let mut open = BTreeSet::new();
    for (is_open, session, recording) in newer {
        save_recording(recording, folder, &session)?;
        if is_open {
            File::create(folder.join(names.push_mut(format!("recordings/open/{session}.dgrec").into())))?;
            open.insert(session);
        }
    }
    for deleted in copied.difference(&sessions) {
        fs::remove_file(folder.join(recording_name(deleted)))?;
    }
    for session in &sessions {
        let stamp = timestamps::file_of(names.push_mut(recording_name(session)));
        // One that has closed meanwhile has a stamp that does not fit this copy.
        if open.contains(session) {
            continue;
        }
        match copy(&home.path().join(&stamp), &folder.join(&stamp)) {
            Ok(()) => names.push(stamp),
            Err(_) if !home.path().join(stamp).exists() => {}
            Err(error) => return Err(error),
        }
    }
    Ok((names, sessions.len()))
}

/// Gives the number of recordings in the backup. A manager may be running meanwhile.
pub async fn back_up(home: &Home, folder: &Path, database: Option<String>) -> Result<usize> {
    ensure!(home.ledger_path().exists(), "there is nothing to back up in {}", home.path().display());
    ensure!(
        fs::read_dir(folder).map_or(true, |mut files| files.next().is_none()),
        "{} is not empty",
        folder.display()
    );
    // Opening it would make an empty one, and the backup would look whole.
    ensure!(
        database.is_some() || home.usual_database()?.exists(),
        "{} has no database; give the manager's with --database",
        home.path().display()
    );
    let (archive, url) = (Archive::open(home)?, home.database_url(database)?);
    for part in ["keys", "state", "recordings/open", "images"] {
        create_private_folder(folder.join(part))?;
    }
    let copied = copy_closed_recordings(&archive, folder)?;
    let dump = if url.starts_with("sqlite:") {
        Store::open(&url).await?.copy_to(&folder.join(SQLITE).to_string_lossy()).await?;
        SQLITE
    } else {
        run_on_postgresql("pg_dump", &url, &["--format=custom", "--file"], &folder.join(POSTGRESQL))?;
        POSTGRESQL
    };
    let (mut names, recordings) = copy_ledger_with_its_recordings(home, &archive, folder, copied)?;
    names.push(dump.into());
    // Images that are not hand-made can be built again.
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
    Ok(recordings)
}
