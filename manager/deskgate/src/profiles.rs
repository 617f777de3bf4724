//! Profiles and their secrets, from disk.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_gate::profile::{MAX_PROFILE_BYTES, Profile, Secret};

const MAX_SECRET_BYTES: usize = 4096;

pub type Profiles = BTreeMap<String, Arc<Profile>>;

/// One byte more than `limit`, so that the caller can tell a file that is too long.
fn read_start(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

fn load(path: &Path) -> Result<Profile> {
    let mut profile = Profile::parse(&read_start(path, MAX_PROFILE_BYTES)?).map_err(|mistakes| {
        let lines = mistakes.iter().map(|mistake| {
            format!("{}:{}: {}", path.display(), mistake.line, deskgate_api::visible(&mistake.message))
        });
        anyhow!(lines.collect::<Vec<_>>().join("\n"))
    })?;
    let folder = std::path::absolute(path)?.with_file_name("");
    let secret_files = profile
        .secrets
        .values_mut()
        .filter_map(|secret| if let Secret::File(file) = secret { Some(file) } else { None });
    for file in
        secret_files.chain(profile.egress.as_mut().and_then(|egress| egress.get_mut().ca_file.as_mut()))
    {
        *file = folder.join(&file);
    }
    Ok(profile)
}

pub fn load_folder(folder: &Path) -> Result<Profiles> {
    let mut profiles = Profiles::new();
    for entry in std::fs::read_dir(folder)
        .with_context(|| format!("cannot read the profiles in {}", folder.display()))?
    {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
            && !name.starts_with('.')
        {
            ensure!(
                profiles.insert(name.clone(), Arc::new(load(&path)?)).is_none(),
                "two files are the profile {name:?}"
            );
        }
    }
    ensure!(!profiles.is_empty(), "{} holds no NAME.toml profile", folder.display());
    Ok(profiles)
}

pub fn check(files: &[PathBuf]) -> Result<()> {
    let mut wrong = 0;
    for path in files {
        match load(path) {
            Ok(profile) => {
                let screen = profile.screen.as_ref().map_or(0, |screen| screen.rules.len());
                let wire = profile.wire.as_ref().map_or(0, |wire| wire.rules.len());
                let host = profile.egress().map_or("no host", |egress| &egress.host);
                println!(
                    "{}: good: image {}, {host}, {screen} screen rules, {wire} wire rules",
                    path.display(),
                    profile.image
                );
            }
            Err(error) => {
                println!("{error:#}");
                wrong += 1;
            }
        }
    }
    ensure!(wrong == 0, "mistakes in {wrong} of {} profiles", files.len());
    Ok(())
}

/// Read for each session, so that a changed secret needs no restart. No error quotes a value.
pub fn read_secrets(profile: &Profile) -> Result<BTreeMap<String, String>> {
    let read = |secret: &Secret| {
        let text = match secret {
            Secret::File(path) => {
                String::from_utf8(read_start(path, MAX_SECRET_BYTES)?).ok().context("it is not UTF-8 text")?
            }
            Secret::Env(name) => std::env::var(name).ok().with_context(|| format!("{name} is not set"))?,
        };
        let value = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        ensure!((1..=MAX_SECRET_BYTES).contains(&value.len()), "it must have 1 to {MAX_SECRET_BYTES} bytes");
        ensure!(!value.contains(char::is_control), "it must be one line, with no control character");
        Ok(value.to_owned())
    };
    profile
        .secrets
        .iter()
        .map(|(name, secret)| {
            Ok((name.clone(), read(secret).with_context(|| format!("cannot use the secret {name}"))?))
        })
        .collect()
}
