//! `deskgate profile check`, `deskgate profile triggers` and `deskgate egress list`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deskgate_server::host_access::try_host;
use deskgate_server::profiles::{Profiles, load, today};

use crate::output::write_out;

pub async fn check(files: &[PathBuf], connects: bool) -> Result<()> {
    let mut wrong = 0;
    for path in files {
        let checked = async {
            let profile = load(path)?;
            let warnings = match connects {
                true => try_host(&profile).await.with_context(|| path.display().to_string())?,
                false => {
                    Vec::from_iter(profile.sql().map(|_| "only --connect checks the database's role".into()))
                }
            };
            anyhow::Ok((profile, warnings))
        };
        match checked.await {
            Ok((profile, warnings)) => {
                let screen = profile.screen.as_ref().map_or(0, |screen| screen.all_rules().count());
                let wire = profile.wire.as_ref().map_or(0, |wire| wire.rules.len());
                let host = profile.egress().map_or("no host", |egress| &egress.host);
                let sql =
                    profile.sql().map(|sql| format!(", {} SQL rules", sql.rules.len())).unwrap_or_default();
                println!(
                    "{}: good: image {}, {host}, {screen} screen rules, {wire} wire rules{sql}",
                    path.display(),
                    profile.image
                );
                let review = profile.egress().and_then(|egress| egress.review_warning(today()));
                for warning in review.into_iter().chain(warnings) {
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

/// Without `tables`, those that the profile labels.
pub fn print_triggers(path: &Path, tables: Vec<String>) -> Result<()> {
    let profile = load(path)?;
    let sql = profile.sql().context("the profile has no [sql]")?;
    let leased: Vec<_> = profile.pool().iter().map(|account| profile.for_account(account)).collect();
    let profiles = if leased.is_empty() { std::slice::from_ref(&profile) } else { &leased };
    let roles: BTreeSet<_> =
        profiles.iter().filter_map(|profile| Some(&profile.sql()?.user.as_ref()?.0)).collect();
    ensure!(!roles.is_empty(), "give [sql] the `user` whose changes are to be captured");
    let labelled = sql.tables.iter().map(|labels| labels.get_ref().name.0.clone());
    let tables = if tables.is_empty() { labelled.collect() } else { tables };
    ensure!(!tables.is_empty(), "name the tables");
    let scripts = roles.iter().map(|role| deskgate_server::host_access::capture_triggers(role, &tables));
    write_out(scripts.collect::<String>().as_bytes())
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
    write_out(if as_json { serde_json::to_string(&rows)? + "\n" } else { table.collect() }.as_bytes())
}
