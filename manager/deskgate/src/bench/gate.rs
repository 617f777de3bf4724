//! What the gate costs: a click, a held step's evidence, and an approved step's delivery.

use anyhow::{Context, Result, ensure};
use deskgate_api::{Action, Button, Event, EventKind, Selector, Timestamp, Verdict};
use deskgate_bench::{Figures, Target, timed};

use super::rig::{Desk, Rig};

/// It asks what deskgate asks, of the controls that show. The first walk also wakes the application's side, and is left out.
const WALK: &str = "python3 - <<'END'
import pyatspi, time
def walk(node):
    if node.getState().contains(pyatspi.STATE_SHOWING):
        kinds = node.get_interfaces()
        yield (node.getRole(), node.name, node.getRelationSet(), node.queryComponent().getExtents(0),
            'Text' in kinds and node.queryText().getText(0, -1))
        for child in node:
            yield from walk(child)
for round in range(6):
    start = time.perf_counter()
    found = [control for program in pyatspi.Registry.getDesktop(0) for window in program for control in walk(window)]
    assert any(control[4] == 'PO-4711' for control in found)
    if round:
        print(time.perf_counter() - start)
END";
const CLICKS: usize = 24;
const HOLDS: usize = 9;

fn click_on(role: &str, name: &str) -> Action {
    Action::click_on(Selector::new(role, name), Button::Left, 1)
}

fn ms_between(start: Timestamp, end: Timestamp) -> f64 {
    start.duration_until(end).as_secs_f64() * 1e3
}

/// Gives the time from the verdict until the reviewer has the evidence, and from the reviewer's call until the step is claimed.
async fn hold_and_approve(rig: &Rig<'_>, desk: &Desk, reference: &str) -> Result<[f64; 2]> {
    desk.run(Action::set(Selector::new("text", "Reference"), reference)).await?;
    let held = desk.agent.act(&desk.id, vec![click_on("button", "Receive")]).await?.remove(0);
    let approval = rig.evidence_of(&held.approval.context("the click was not held")?).await?;
    let has_evidence = Timestamp::now();
    ensure!(
        approval.evidence.fields.iter().any(|field| field.after.as_deref() == Some(reference)),
        "the evidence lacks the edit"
    );
    rig.approve(&approval).await?;
    let events = rig.operator.events(&desk.id).await?;
    let last = |is_it: fn(&EventKind) -> bool| {
        events.iter().rfind(|Event { kind, .. }| is_it(kind)).context("an event is missing")
    };
    let verdict = last(|kind| matches!(kind, EventKind::Verdict { verdict: Verdict::Hold, .. }))?;
    let claim = last(|kind| matches!(kind, EventKind::ApprovalClosed { .. }))?;
    desk.run(click_on("button", "No")).await?;
    Ok([ms_between(verdict.time, has_evidence), ms_between(has_evidence, claim.time)])
}

pub async fn measure(rig: &Rig<'_>, figures: &mut Figures) -> Result<()> {
    rig.offer_receipts().await?;
    let open = async |profile| {
        let desk = rig.start(profile).await?;
        desk.run(Action::click_on(Selector::cell("Number", "IN-1041"), Button::Left, 2)).await.map(|()| desk)
    };
    let (gated, ungated) = tokio::try_join!(open("gated"), open("ungated"))?;
    let mut places = gated.agent.elements(&gated.id).await?;
    places.retain(|element| {
        element.role != "label" && ["Reference", "Flat washer M8", "Hex bolt M8x40"].contains(&&*element.name)
    });
    ensure!(places.len() >= 3, "the shipment's form is not open");

    let (mut clicks, mut readings) = (<[Vec<f64>; 2]>::default(), Vec::new());
    for place in places.iter().cycle().take(CLICKS) {
        for (desk, times) in [&gated, &ungated].into_iter().zip(&mut clicks) {
            let (time, clicked) = timed(desk.run(Action::click(place.bounds.centre(), 1))).await;
            clicked.map(|()| times.push(time))?;
        }
        let (time, elements) = timed(gated.agent.elements(&gated.id)).await;
        elements.map(|_| readings.push(time))?;
    }
    let (mut evidence, mut delivery) = (Vec::new(), Vec::new());
    for count in 0..HOLDS {
        let [to_evidence, to_delivery] = hold_and_approve(rig, &gated, &format!("DN-{count}")).await?;
        evidence.push(to_evidence);
        delivery.push(to_delivery);
    }
    let walks = ungated.times_of(WALK).await?;
    let walk = ("a pyatspi walk", &walks[..]);
    figures.compare(
        "A click through the gate",
        "ms",
        &clicks[0],
        ("with no rules", &clicks[1]),
        Target::AtMost(1.15),
    );
    figures.compare("A held step to its evidence", "ms", &evidence, walk, Target::TimesBetter(15.0));
    figures.compare("An approval to its delivery", "ms", &delivery, walk, Target::TimesBetter(15.0));
    figures.compare("Listing the form's controls", "ms", &readings, walk, Target::None);
    tokio::try_join!(rig.end(gated), rig.end(ungated)).map(drop)
}
