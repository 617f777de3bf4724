//! A whole goods receipt by procedure, and its very input sent in two other ways. The ERP says whether each has posted.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use deskgate_api::{Action, EventKind, ProcedureCall, ProcedureState};
use deskgate_bench::{BareDesktop, Figures, Target, ms_since};
use serde_json::json;

use super::rig::{Desk, Rig, eventually};

const REFERENCE: &str = "PO-4711 / DN-2291";
const PRODUCT: &str = "Hex bolt M8x40";
const REST_LIMIT: Duration = Duration::from_secs(60);
/// A model that sees the application still at work waits, and looks again.
const LOOK: &str = r#"look() {
    while sleep 2; scrot --overwrite /tmp/shot.png; [ "$(cut -d' ' -f3 /proc/$client/stat)" = R ]; do :; done
}
xdotool key shift # Until a first key, X gives xdotool another keymap than the keyboard's.
client=$(xdotool getactivewindow getwindowpid)"#;

/// Gives the time, and the input that the steps came to.
async fn by_procedure(rig: &Rig<'_>, desk: &Desk, number: &str) -> Result<(f64, Vec<Action>)> {
    let values = json!({"shipment": number, "reference": REFERENCE, "product": PRODUCT, "quantity": 96});
    let call =
        ProcedureCall { name: "receive".into(), values: serde_json::from_value(values)?, on_stop: None };
    let (start, mut seen) = (Instant::now(), None);
    let mut run = desk.agent.start_procedure(&desk.id, &call).await?;
    while run.is_under_way() {
        if let Some(id) = run.approval.filter(|id| seen.as_ref() != Some(id)) {
            rig.approve(&rig.evidence_of(&id).await?).await?;
            seen = Some(id);
        }
        run = desk.agent.wait_for_procedure(&desk.id, 60, seen.as_deref()).await?;
    }
    let time = ms_since(start);
    ensure!(run.state == ProcedureState::Done, deskgate_api::visible(&run.describe()));
    let input = rig.operator.events(&desk.id).await?.into_iter().filter_map(|event| match event.kind {
        EventKind::Action { action, .. } if !matches!(action, Action::Move { .. }) => Some(action),
        EventKind::Typed { text, .. } => Some(Action::type_text(&text)),
        _ => None,
    });
    Ok((time, input.collect()))
}

async fn over_vnc(rig: &Rig<'_>, desk: &Desk, input: &[Action]) -> Result<f64> {
    let manager = &rig.demo.manager;
    let session = manager.live_session(&desk.id).context("the session has ended")?;
    let (view, sockets) = (session.view()?, manager.hypervisor.sockets_of(&desk.id).await);
    let (mut desktop, start) =
        (BareDesktop::connect(&sockets.vnc, view.helper.clone()).await?, Instant::now());
    let window = async || anyhow::Ok(view.helper.focus().await?.map(|focus| focus.window));
    for action in input {
        // GTK shows the default button as pressed for a while, and is idle then, before it closes the dialog.
        let dialog = if *action == Action::key("Enter") { window().await? } else { None };
        desktop.send(action).await?;
        let is_done = async || {
            view.rest(REST_LIMIT).await;
            Ok((dialog.is_none() || window().await? != dialog).then_some(()))
        };
        eventually("the dialog to close", Duration::from_millis(10), is_done).await?;
    }
    Ok(ms_since(start))
}

async fn by_usual_loop(desk: &Desk, input: &[Action]) -> Result<f64> {
    let command = |action: &Action| {
        Ok(match action {
            Action::Click { x: Some(x), y: Some(y), count, .. } => {
                format!("mousemove {x} {y} click --repeat {count} --delay 10 1")
            }
            Action::Key { keys } => format!("key {}", keys.replace("Enter", "Return")),
            Action::Type { text } => format!("type --delay 12 -- '{text}'"),
            other => bail!("xdotool is not taught to {other}"),
        })
    };
    let steps = input.iter().map(|action| Ok(format!("xdotool {}; look\n", command(action)?)));
    let times = desk.times_of(&format!("{LOOK}\ntime {{\n{}}}", steps.collect::<Result<String>>()?)).await?;
    times.first().copied().context("the loop gave no time")
}

async fn finish(rig: &Rig<'_>, desk: Desk, number: &str) -> Result<()> {
    let is_received = async || {
        Ok(Some(rig.erp.describe_shipment(number).await?).filter(|state| state.contains("is received")))
    };
    let posted = eventually("the posting", Duration::from_millis(500), is_received);
    let posted = tokio::time::timeout(REST_LIMIT, posted)
        .await
        .with_context(|| format!("session {} has not posted", desk.id))??;
    ensure!(
        posted.contains(REFERENCE) && posted.contains(&format!("96 × {PRODUCT}")),
        "the ERP says: {posted}"
    );
    rig.end(desk).await
}

pub async fn measure(rig: &Rig<'_>, figures: &mut Figures) -> Result<()> {
    rig.offer_receipts().await?;
    let begin = async |profile| anyhow::Ok((rig.new_draft().await?, rig.start(profile).await?));
    let [mut own, mut direct, mut usual] = <[Vec<f64>; 3]>::default();
    for round in 0..rig.rounds {
        let (number, desk) = begin("gated").await?;
        let (time, input) = by_procedure(rig, &desk, &number).await?;
        own.push(time / 1e3);
        finish(rig, desk, &number).await?;

        let (number, desk) = begin("ungated").await?;
        direct.push(over_vnc(rig, &desk, &input).await? / 1e3);
        finish(rig, desk, &number).await?;

        // It is mostly sleep, and varies little.
        if round < 2 {
            let (number, desk) = begin("ungated").await?;
            usual.push(by_usual_loop(&desk, &input).await? / 1e3);
            finish(rig, desk, &number).await?;
        }
    }
    let work = "A whole goods receipt by procedure";
    figures.compare(work, "s", &own, ("xdotool, 2 s and scrot", &usual), Target::TimesBetter(5.0));
    figures.compare(work, "s", &own, ("straight over VNC", &direct), Target::AtMost(1.3));
    Ok(())
}
