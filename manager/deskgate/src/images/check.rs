//! `deskgate image check`: an image, tried as a session would use it, but with no host.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use deskgate_api::{Action, Point, visible};
use deskgate_server::home::Home;
use deskgate_server::images::boot::{Contacts, wait_until_ready};
use deskgate_vm::{HelperKind, Hypervisor, Image};

use super::trial::Trial;
use super::{check_sight, check_windows};

const MAX_LISTED_CONTROLS: usize = 200;
const REACTION_LIMIT: Duration = Duration::from_secs(10);

impl Trial {
    async fn try_input(&mut self) -> Result<&'static str> {
        let at = Point { x: 200, y: 150 };
        self.send(Action::move_to(at, Vec::new())).await?;
        if self.helper.is_present() {
            self.send(Action::key("Tab")).await?;
            return Ok("the helper saw the pointer move and a key arrive");
        }
        self.screen.still(Duration::from_millis(500), Duration::from_secs(2)).await;
        let before = self.screen.frame();
        self.send(Action::type_text("1\t")).await?;
        let change =
            async { while self.screen.frame() == before && self.screen.changed().await.is_some() {} };
        tokio::time::timeout(REACTION_LIMIT, change)
            .await
            .context("the screen did not change after 1 and Tab")?;
        Ok("the screen changed after 1 and Tab; without a helper nothing more can be known")
    }

    async fn record_helper_version(&self, mut image: Image) -> Result<String> {
        let version = self.helper.version().await?;
        image.record_helper_version(version)?;
        Ok(match image.can_be_upgraded() {
            true => {
                format!("version {version}; `deskgate image upgrade {}` brings it up to date", image.name)
            }
            false => format!("version {version}"),
        })
    }

    /// Prints the controls, and gives their number and that of the fields.
    async fn list_controls(&self) -> Result<String> {
        let (controls, form) = (self.helper.elements().await?, self.helper.form(Vec::new()).await?);
        for control in controls.iter().filter(|control| !control.name.is_empty()).take(MAX_LISTED_CONTROLS) {
            println!("           {}", visible(&format!("{} {:?}", control.role, control.name)));
        }
        Ok(format!(
            "{} controls, {} fields and {} tables",
            controls.len(),
            form.fields.len(),
            form.tables.len()
        ))
    }
}

fn report(what: &str, result: Result<impl std::fmt::Display>) -> bool {
    match &result {
        Ok(detail) => println!("ok       {what}: {detail}"),
        Err(error) => println!("PROBLEM  {what}: {error:#}"),
    }
    result.is_ok()
}

pub async fn run(
    home: &Home,
    hypervisor: &Hypervisor,
    name: &str,
    screenshot: &Path,
    watch: Duration,
) -> Result<()> {
    let (cold, contacts) =
        (hypervisor.cold_template(Image::current(home.path(), name)?).await?, Contacts::default());
    let took =
        |start: Instant| format!("in {:.1} s under {}", start.elapsed().as_secs_f64(), cold.accelerator);
    let start = Instant::now();
    let mut trial = Trial::start(hypervisor, &cold, &contacts).await?;
    let booted = wait_until_ready(&trial.helper, &trial.screen, &cold.image.manifest).await;
    let mut verdict = Vec::new();
    let mut is_good = report("boots", booted.map(|()| took(start)));
    std::fs::write(screenshot, trial.screen.frame().to_png())
        .with_context(|| format!("cannot write {}", screenshot.display()))?;
    println!("note     its screen is in {}", screenshot.display());

    if is_good && trial.helper.is_present() {
        is_good = report("has a helper", trial.record_helper_version(cold.image.clone()).await);
    }
    if is_good && trial.helper.is_present() {
        drop(trial);
        let template =
            deskgate_server::images::template(hypervisor, Image::current(home.path(), name)?).await?;
        let start = Instant::now();
        trial = Trial::start(hypervisor, &template, &contacts).await?;
        let woken = deskgate_server::images::set_clock(&trial.helper).await;
        is_good &= report("clones and sets its clock", woken.map(|()| took(start)));
        is_good &= report("reports what shows", trial.list_controls().await);
        let tried = check_sight::verdict(&mut trial).await;
        is_good &= report("tries the application", tried.map(|lines| verdict = lines).map(|()| "see below"));
    } else if is_good {
        println!("note     it has no helper, so each session boots it, and fields come from known screens");
    }
    if is_good {
        is_good = report("takes input", trial.try_input().await);
        // A clock that has jumped can set off updates.
        tokio::time::sleep(watch).await;
    }
    if is_good && cold.image.manifest.helper == HelperKind::Windows {
        let checked = check_windows::run(&mut trial, Image::current(home.path(), name)?).await;
        is_good = report("the Windows helper", checked);
    }
    let contacts = contacts.lock().expect("no holder panics");
    if contacts.is_empty() {
        println!("ok       tries to contact nothing");
    }
    for (contact, is_known) in contacts.iter() {
        let advice = if *is_known {
            "known noise"
        } else {
            "unless that is the profile's host, turn it off or list it in known_noise"
        };
        println!("note     tries to contact {contact} ({advice})");
    }
    if !verdict.is_empty() {
        println!("\nOn this application's first screen, the gate");
        verdict.iter().for_each(|line| println!("  {line}"));
    }
    ensure!(is_good, "the image {name} is not fit for sessions");
    Ok(())
}
