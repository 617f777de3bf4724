//! Profiles, from disk.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_gate::profile::{Anchor, MAX_PROFILE_BYTES, Mistake, Procedure, Profile, Secret, is_value_name};

use crate::stock;

const MAX_PICTURE_BYTES: usize = 4 << 20;

pub type Profiles = BTreeMap<String, Arc<Profile>>;

/// Reads up to one byte more than `limit`, so that the caller can tell a file that is too long.
pub fn read_start(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

fn by_line(path: &Path, mistakes: Vec<Mistake>) -> anyhow::Error {
    let lines = mistakes.iter().map(|mistake| {
        format!("{}:{}: {}", path.display(), mistake.line, deskgate_api::visible(&mistake.message))
    });
    anyhow!(lines.collect::<Vec<_>>().join("\n"))
}

pub fn load_procedure(path: &Path) -> Result<Procedure> {
    Procedure::parse(&read_start(path, MAX_PROFILE_BYTES)?).map_err(|mistakes| by_line(path, mistakes))
}

pub fn load(path: &Path) -> Result<Profile> {
    load_as(&read_start(path, MAX_PROFILE_BYTES)?, path)
}

/// This text, as if it were the file at `path`.
pub fn load_as(source: &[u8], path: &Path) -> Result<Profile> {
    let mut profile = Profile::parse(source).map_err(|mistakes| by_line(path, mistakes))?;
    let folder = std::path::absolute(path)?.with_file_name("");
    for (name, file) in &profile.procedure_files {
        ensure!(is_value_name(name), "{}: a procedure's name has letters, digits, _ and -", path.display());
        let procedure = match file.strip_prefix("stock:") {
            Some(name) => {
                let text = stock::procedure(name)
                    .with_context(|| format!("{}: there is no {file:?}", path.display()))?;
                Procedure::parse(text).map_err(|mistakes| by_line(file.as_ref(), mistakes))?
            }
            None => load_procedure(&path.with_file_name("").join(file))?,
        };
        profile.procedures.insert(name.clone(), procedure.into());
    }
    let accounts = profile.accounts.iter_mut().flat_map(|accounts| &mut accounts.get_mut().pool);
    let secret_files = profile
        .secrets
        .values_mut()
        .chain(accounts.map(|account| &mut account.password))
        .filter_map(|secret| if let Secret::File(file) = secret { Some(file) } else { None });
    for file in
        secret_files.chain(profile.egress.as_mut().and_then(|egress| egress.get_mut().ca_file.as_mut()))
    {
        *file = folder.join(&file);
    }
    if let Some(file) = profile.egress().and_then(|egress| egress.ca_file.as_ref()) {
        deskgate_gateway::read_certificates(file)
            .with_context(|| format!("{}: cannot use `ca_file`", path.display()))?;
    }
    let screens = profile.screen.iter_mut().flat_map(|screen| screen.known.values_mut());
    for anchor in screens.flat_map(|screen| &mut screen.get_mut().anchors) {
        if let Anchor::Picture { picture, png, .. } = anchor {
            let mut read = || {
                *png = read_start(&folder.join(&picture), MAX_PICTURE_BYTES)?;
                ensure!(png.len() <= MAX_PICTURE_BYTES, "a picture is limited to 4 MiB");
                deskgate_desktop::anchor_picture(png)
            };
            read().with_context(|| {
                format!("{}: cannot use the picture {}", path.display(), picture.display())
            })?;
        }
    }
    profile.folder = folder;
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
            let profile = load(&path).map_err(|error| match load_procedure(&path).is_ok() {
                true => {
                    anyhow!("{} is a procedure; move it to a folder such as `procedures`", path.display())
                }
                false => error,
            });
            ensure!(
                profiles.insert(name.clone(), profile?.into()).is_none(),
                "two files are the profile {name:?}"
            );
        }
    }
    ensure!(!profiles.is_empty(), "{} holds no NAME.toml profile", folder.display());
    Ok(profiles)
}

pub fn today() -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}
