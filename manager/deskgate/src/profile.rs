//! `deskgate profile check` and `deskgate egress list`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use deskgate_server::profiles::{Profiles, load, today, try_host};

use crate::output::write_out;

pub async fn check(files: &[PathBuf], connects: bool) -> Result<()> {
    let mut wrong = 0;
    for path in files {
        let checked = async {
            let profile = load(path)?;
            if connects {
                try_host(&profile).await.with_context(|| path.display().to_string())?;
            }
            anyhow::Ok(profile)
        };
        match checked.await {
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
