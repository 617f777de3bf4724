//! Profiles, from disk.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_gate::profile::{Anchor, MAX_PROFILE_BYTES, Profile, Secret};

const MAX_PICTURE_BYTES: usize = 4 << 20;

pub type Profiles = BTreeMap<String, Arc<Profile>>;

#[derive(clap::Args)]
pub struct ProfileFolder {
    /// The folder of NAME.toml profiles [default: profiles under DESKGATE_HOME]
    #[arg(long, env = "DESKGATE_PROFILES", value_name = "FOLDER")]
    profiles: Option<PathBuf>,
}

impl ProfileFolder {
    pub fn load(&self, home: &crate::home::Home) -> Result<Profiles> {
        load_folder(&self.profiles.clone().unwrap_or_else(|| home.path().join("profiles")))
    }
}

/// One byte more than `limit`, so that the caller can tell a file that is too long.
pub fn read_start(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

pub fn load(path: &Path) -> Result<Profile> {
    let mut profile = Profile::parse(&read_start(path, MAX_PROFILE_BYTES)?).map_err(|mistakes| {
        let lines = mistakes.iter().map(|mistake| {
            format!("{}:{}: {}", path.display(), mistake.line, deskgate_api::visible(&mistake.message))
        });
        anyhow!(lines.collect::<Vec<_>>().join("\n"))
    })?;
    let folder = std::path::absolute(path)?.with_file_name("");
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
                let screen = profile.screen.as_ref().map_or(0, |screen| screen.all_rules().count());
                let wire = profile.wire.as_ref().map_or(0, |wire| wire.rules.len());
                let host = profile.egress().map_or("no host", |egress| &egress.host);
                println!(
                    "{}: good: image {}, {host}, {screen} screen rules, {wire} wire rules",
                    path.display(),
                    profile.image
                );
                if let Some(warning) = profile.egress().and_then(|egress| egress.review_warning(today())) {
                    println!("{}: warning: {}", path.display(), deskgate_api::visible(&warning));
                }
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

pub fn today() -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}

/// The inventory: every way out that any profile opens.
pub fn list_egress(profiles: &Profiles, as_json: bool) -> Result<()> {
    let (mut rows, mut lines) = (
        Vec::new(),
        vec![["PROFILE", "HOST", "PORTS", "OWNER", "REVIEW BY", "STATE", "ON DENIAL"].map(String::from)],
    );
    for (name, egress, on_denial) in
        profiles.iter().filter_map(|(name, profile)| Some((name, profile.egress()?, profile.on_denial)))
    {
        let ports: Vec<_> =
            egress.ports.iter().map(|port| format!("{}/{}", port.port, port.protocol)).collect();
        let (owner, date) =
            (egress.owner.clone().map(|owner| owner.0), egress.review_by.map(|date| date.to_string()));
        let (address, review) = (egress.address.map(|address| address.0), egress.review(today()));
        rows.push(serde_json::json!({
            "profile": name, "host": egress.host, "address": address, "ports": ports,
            "owner": owner, "review_by": date, "state": review, "on_denial": on_denial,
        }));
        let host = address.map_or(egress.host.clone(), |address| format!("{} ({address})", egress.host));
        let [owner, date] = [owner, date].map(|given| given.unwrap_or("-".into()));
        let line =
            [name.clone(), host, ports.join(" "), owner, date, review.to_string(), on_denial.to_string()];
        lines.push(line.map(|cell| deskgate_api::visible(&cell)));
    }
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0) + 2;
    let padded = |line: &[String; 7]| {
        line.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect::<String>()
    };
    let table = lines.iter().map(|line| padded(line).trim_end().to_owned() + "\n");
    crate::remote::write_out(
        if as_json { serde_json::to_string(&rows)? + "\n" } else { table.collect() }.as_bytes(),
    )
}
