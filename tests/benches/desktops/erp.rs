//! Logging in, screenshots, fields and the gate, in the real ERP.

use std::process::Command;
use std::time::Instant;

use deskgate_api::Action;
use deskgate_tests::*;

use crate::figures::{Figures, Target, ms_since, timed};
use crate::run;
use crate::terminal::times_of;

/// It asks what deskgate asks, of the controls that show.
const WALK: &str = "python3 - <<'END'
import pyatspi, time
def walk(node):
    if node.getState().contains(pyatspi.STATE_SHOWING):
        kinds = node.get_interfaces()
        yield (node.getRole(), node.name, node.getRelationSet(), node.queryComponent().getExtents(0),
            'Text' in kinds and node.queryText().getText(0, -1))
        for child in node:
            yield from walk(child)
for _ in range(5):
    start = time.perf_counter()
    found = [control for program in pyatspi.Registry.getDesktop(0) for window in program for control in walk(window)]
    assert any(control[4] == 'PO-4711' for control in found)
    print(time.perf_counter() - start)
END";

/// The same picture as the root window of an X server on this machine. Gives milliseconds and bytes.
fn native_screenshot(display: &str, png: &[u8]) -> (f64, f64) {
    let folder = tempfile::tempdir().unwrap();
    let shell = |script: &str| {
        run(Command::new("sh").args(["-c", script]).env("DISPLAY", display).current_dir(&folder))
    };
    std::fs::write(folder.path().join("shown.png"), png).unwrap();
    shell("display -window root shown.png || true");
    let start = Instant::now();
    shell("scrot -p shot.png && convert shot.png -resize 1280x800! shot.png && base64 shot.png");
    let (time, shot) = (ms_since(start), std::fs::read(folder.path().join("shot.png")).unwrap());
    assert!(shot.len() > png.len() / 10, "the X server shows nothing");
    (time, shot.len() as f64)
}

pub async fn measure(figures: &mut Figures) {
    let demo = Demo::start();
    let mut logins = Vec::new();
    for _ in 0..3 {
        let (time, desktop) = timed(Desktop::start(&demo.manager, "goods-receipt")).await;
        logins.push(time);
        desktop.end().await;
    }
    figures.report("Request to a logged-in goods-receipt", "ms", &logins);

    let serve = |without| {
        demo.serve(
            &stock_profile("goods-receipt", without).replace("image = \"goods-receipt\"", "image = 'bench'"),
        )
    };
    let (with_rules, without_rules) = (serve(&[]), serve(&["screen", "wire"]));
    let (gated, ungated) =
        tokio::join!(Desktop::start(&with_rules, "test"), Desktop::start(&without_rules, "test"));
    tokio::join!(gated.open_shipment("IN-1041"), ungated.open_shipment("IN-1041"));

    let clicks = [
        gated.on("text", "Reference", 1).await,
        gated.on("cell", "Flat washer M8", 1).await,
        gated.on("cell", "Hex bolt M8x40", 1).await,
    ];
    let (mut times, mut readings): ([Vec<f64>; 2], _) = Default::default();
    for (step, click) in clicks.iter().cycle().take(24).enumerate() {
        for (desktop, times) in [&gated, &ungated].into_iter().zip(&mut times) {
            times.push(timed(desktop.run(click.clone())).await.0);
        }
        if step % 2 == 0 {
            let (time, elements) = timed(gated.elements()).await;
            assert!(elements.iter().any(|element| element.value.as_deref() == Some("PO-4711")));
            Vec::push(&mut readings, time);
        }
    }
    figures.compare(
        "A click through the gate",
        "ms",
        &times[0],
        ("with no rules", &times[1]),
        Target::AtMost(1.25),
    );
    figures.compare(
        "Reading the form",
        "ms",
        &readings,
        ("a pyatspi walk", &times_of(&gated, WALK).await),
        Target::TimesBetter(8.0),
    );

    let (_server, number) = Process::start(
        Command::new("Xvfb").args("-displayfd 1 -nolisten tcp -noreset -screen 0 1280x800x24".split(' ')),
    );
    let [mut own, mut own_bytes, mut native, mut native_bytes]: [Vec<f64>; 4] = Default::default();
    // From the form to the list and back, which changes most of the screen.
    for _ in 0..12 {
        ungated.run(vec![Action::key("ctrl+l")]).await;
        let (time, png) = timed(ungated.agent.screenshot(&ungated.id)).await;
        let (png, display) = (png.unwrap(), format!(":{number}"));
        let (native_time, bytes) = native_screenshot(&display, &png);
        own.push(time);
        own_bytes.push(png.len() as f64 / 1e3);
        native.push(native_time);
        native_bytes.push(bytes / 1e3);
    }
    figures.compare(
        "PNG of a changed screen",
        "ms",
        &own,
        ("scrot, convert and base64", &native),
        Target::TimesBetter(15.0),
    );
    figures.compare("Its size", "kB", &own_bytes, ("convert's", &native_bytes), Target::AtMost(1.5));
}
