//! From a request to a desktop that answers a key.

use std::time::{Duration, Instant};

use anyhow::Result;
use deskgate_api::{Action, ActionBatch};
use deskgate_bench::{Figures, PlainVm, Target, ms_since};

use super::rig::{Rig, eventually};

/// The clean-up of one machine, and the making of a spare, must not fall into the start of the next.
const CALM: Duration = Duration::from_millis(2500);

/// The time until a screenshot shows what the key did.
async fn start_and_press(rig: &Rig<'_>, profile: &str, key: &str) -> Result<f64> {
    let start = Instant::now();
    let desk = rig.start(profile).await?;
    let before = desk.agent.screenshot(&desk.id).await?;
    let key =
        ActionBatch { actions: vec![Action::key(key)], settle_seconds: Some(0.0), ..ActionBatch::default() };
    desk.agent.act_batch(&desk.id, &key).await?;
    let has_changed = async || Ok((desk.agent.screenshot(&desk.id).await? != before).then_some(()));
    eventually("the key to show", Duration::from_millis(4), has_changed).await?;
    let time = ms_since(start);
    rig.end(desk).await.map(|()| time)
}

async fn calm(rig: &Rig<'_>, waiting: usize) -> Result<()> {
    let is_full = async || Ok((rig.demo.manager.warm_clones(None) == waiting).then_some(()));
    eventually("the pool", Duration::from_millis(100), is_full).await?;
    tokio::time::sleep(CALM).await;
    Ok(())
}

pub async fn desktop(rig: &Rig<'_>, figures: &mut Figures) -> Result<()> {
    let profiles = [
        ("usual", ""),
        ("first", "warm.clones = 0"),
        ("warm", "warm = { clones = 1, keys = ['a', 'Backspace'] }"),
    ];
    rig.offer(&profiles.map(|(name, warm)| (name, format!("image = 'workbench'\n{warm}")))).await?;
    start_and_press(rig, "usual", "x").await?;
    let plain = PlainVm::define(&rig.demo.manager.hypervisor, rig.demo.home.path(), false).await?;
    calm(rig, 1).await?;
    let start = Instant::now();
    let mut booted = plain.boot().await?;
    booted.answer_a_key().await?;
    let boot = [ms_since(start)];
    plain.save(booted).await?;

    let (mut restores, mut times) = (Vec::new(), <[Vec<f64>; 3]>::default());
    for _ in 0..rig.rounds {
        let start = Instant::now();
        plain.restore().await?.answer_a_key().await?;
        restores.push(ms_since(start));
        plain.destroy()?;
        for ((profile, _), times) in profiles.iter().zip(&mut times) {
            times.push(start_and_press(rig, profile, "x").await?);
            calm(rig, 1).await?;
        }
    }
    let ([usual, first, warm], restore) = (&times, ("virsh restore", &restores[..]));
    let work = "Request to a desktop that answers a key";
    figures.compare(work, "ms", usual, restore, Target::TimesBetter(1.5));
    figures.compare(work, "ms", usual, ("overlay and boot", &boot), Target::None);
    figures.compare("The same with no spare domain", "ms", first, restore, Target::None);
    figures.compare("The same from a pool of paused clones", "ms", warm, restore, Target::None);
    Ok(())
}

pub async fn login(rig: &Rig<'_>, figures: &mut Figures) -> Result<()> {
    let stock = rig.demo.backend.profile("goods-receipt")?;
    let pool = |refresh| format!("warm = {{ clones = 1, logged_in.refresh = [{refresh}] }}\n{stock}");
    let profiles =
        [("plain", stock.clone()), ("refreshed", pool("{ key = 'ctrl+r' }")), ("as-it-is", pool(""))];
    rig.offer(&profiles).await?;
    let mut times = <[Vec<f64>; 3]>::default();
    for _ in 0..rig.rounds {
        for ((profile, _), times) in profiles.iter().zip(&mut times) {
            calm(rig, 2).await?;
            times.push(start_and_press(rig, profile, "Down").await?);
        }
    }
    let ([plain, refreshed, as_it_is], target) = (&times, || Target::TimesBetter(50.0));
    figures.compare(
        "Request to a logged-in ERP that answers a key, from a pool",
        "ms",
        refreshed,
        ("no pool", plain),
        target(),
    );
    figures.compare("The same with no refresh", "ms", as_it_is, ("no pool", plain), target());
    calm(rig, 2).await
}
