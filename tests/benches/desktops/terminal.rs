//! Keys, text and repaints in a terminal, beside xdotool in the same guest and a direct VNC client.

use std::time::{Duration, Instant};

use deskgate_api::{Action, ActionBatch, WantedPicture};
use deskgate_bench::{Figures, Target, ms_since, numbers, timed};
use deskgate_recordings::{Frame, apply_update};
use deskgate_tests::*;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UnixStream};
use vnc::{PixelFormat, VncConnector, VncEncoding, VncEvent, X11Event};

use crate::scale::Process;

const STEPS: usize = 500;
const REPAINTS: usize = 60;
/// Paints the first lines in the colour that each key names.
const PAINTER: &str = r#"stty -echo -icanon; printf "\e[?25l"; while read -rn1 key; do printf "\e[H\e[4${key}m\e[K\n\e[K\n\e[K"; done"#;
const COLOURS: [(&str, [bool; 3]); 3] =
    [("1", [true, false, false]), ("2", [false, true, false]), ("4", [false, false, true])];

/// Asking takes the guest's time, so it is done seldom.
pub async fn patiently<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    eventually("a script", async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        ask().await
    })
    .await
}

/// In the `bench-terminal` image. Gives the name of its output.
pub async fn obey(desktop: &Desktop, script: &str) -> String {
    let name = format!("script{}", deskgate_api::Timestamp::now().as_millisecond());
    let wrapped = format!("TIMEFORMAT=%R; {{\n{script}\n}} >/tmp/{name} 2>&1; mv /tmp/{name} ~/outbox\n");
    desktop.agent.put_file(&desktop.id, &name, wrapped.into()).await.unwrap();
    name
}

/// For a script that prints seconds.
async fn times_of(desktop: &Desktop, script: &str) -> Vec<f64> {
    let name = obey(desktop, script).await;
    numbers(&patiently(async || desktop.try_output(&name).await).await)
        .unwrap()
        .iter()
        .map(|seconds| seconds * 1e3)
        .collect()
}

async fn open_terminal(desktop: &Desktop, title: &str, script: &str) {
    obey(desktop, &format!("cat >{title} <<'SCRIPT'\n{script}\nSCRIPT\nxterm -title {title} -fa 'DejaVu Sans Mono' -fs 11 -e bash {title}")).await;
    desktop.click("window", title, 1).await;
    desktop.run(vec![Action::Wait { seconds: 2.0 }]).await;
}

pub async fn measure(figures: &mut Figures) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port =
        format!("port = 7, protocol = 'tcp', upstream_port = {}", listener.local_addr().unwrap().port());
    let profile = format!(
        "image = 'bench-terminal'\n{}ungated = true\negress = {{ host = 'erp.test', address = '127.0.0.1', ports = [{{ {port} }}] }}",
        crate::FILES
    );
    let manager = Manager::serve(&[("test.toml", &profile)]);
    let desktop = Desktop::start(&manager, "test").await;
    steps(figures, &manager, &desktop).await;
    typing(figures, &desktop).await;
    repaints(figures, &desktop, listener).await;
}

async fn steps(figures: &mut Figures, manager: &Manager, desktop: &Desktop) {
    open_terminal(desktop, "Painter", PAINTER).await;
    let corner = desktop.find("window", "Painter").await;
    let place = deskgate_api::Rect { x: corner.x + 100, y: corner.y + 45, width: 1, height: 1 };
    let (mut times, mut stale, mut memory) = (Vec::new(), 0.0, Vec::new());
    for (step, (key, lit)) in COLOURS.iter().cycle().take(STEPS).enumerate() {
        let batch = ActionBatch {
            actions: vec![Action::key(key)],
            screenshot: Some(WantedPicture::Plain(true)),
            ..ActionBatch::default()
        };
        let (time, answer) = timed(desktop.agent.act_and_look(&desktop.id, &batch)).await;
        let png = base64::Engine::decode(
            &base64::prelude::BASE64_STANDARD,
            answer.unwrap().screenshot.unwrap().data,
        )
        .unwrap();
        stale +=
            f64::from(!Frame::from_png(&png).unwrap().rows(place).flatten().map(|part| *part > 128).eq(*lit));
        times.push(time);
        memory.extend([99, STEPS - 1].contains(&step).then(|| Process::of(manager).mib));
    }
    let others = times_of(
        desktop,
        "for key in 1 2 4 1 2; do time { xdotool key $key; sleep 2; scrot -o /tmp/shot.png; }; done",
    )
    .await;
    figures.compare(
        "Key to a settled screenshot",
        "ms",
        &times,
        ("xdotool, 2 s and scrot", &others),
        Target::TimesBetter(12.0),
    );
    figures.report("Stale pictures in 500 steps", "pictures", &[stale]);
    figures.compare(
        "The manager after 500 steps",
        "MiB",
        &memory[1..],
        ("after 100", &memory[..1]),
        Target::AtMost(1.1),
    );
}

async fn typing(figures: &mut Figures, desktop: &Desktop) {
    let text: String =
        "The quick brown Fox, 96 x M8/40 (PO-4711) jumps: over & out! ".chars().cycle().take(999).collect();
    open_terminal(desktop, "Typist", "cat >outbox/typed").await;
    let mut times = Vec::new();
    for _ in 0..5 {
        times.push(timed(desktop.run(vec![Action::type_text(&format!("{text}\n"))])).await.0);
    }
    assert_eq!(desktop.output("typed").await, [text.as_str(); 5].join("\n").trim());
    let others =
        times_of(desktop, &format!("for _ in 1 2; do time xdotool type --delay 12 '{text}\n'; done")).await;
    figures.compare(
        "Typing 1,000 characters",
        "ms",
        &times,
        ("xdotool type", &others),
        Target::TimesBetter(5.0),
    );
}

/// The guest sends a byte just before each repaint, and both clients watch the same ones.
async fn repaints(figures: &mut Figures, desktop: &Desktop, listener: TcpListener) {
    let script = r#"printf '\e[?25l'; exec 3<>/dev/tcp/erp.test/7; while read -rn1 -u3 key; do printf . >&3; printf "\e[H\e[4${key}m\e[K"; done"#;
    open_terminal(desktop, "Repainter", script).await;
    let (mut guest, _) = listener.accept().await.unwrap();
    let arguments = std::fs::read_to_string(qemu_of(&desktop.id).unwrap().join("cmdline")).unwrap();
    let socket = arguments
        .split(['\0', ','])
        .find_map(|part| part.strip_prefix("unix:").filter(|path| path.ends_with(".vnc")));
    let direct = VncConnector::new(UnixStream::connect(socket.unwrap()).await.unwrap())
        .set_auth_method(async { Ok(String::new()) });
    let direct =
        direct.add_encoding(VncEncoding::Raw).allow_shared(true).set_pixel_format(PixelFormat::bgra());
    let direct = direct.build().unwrap().try_start().await.unwrap().finish().unwrap();
    let (mut live, mut frame) = (desktop.reviewer.live_screen(&desktop.id).await.unwrap(), Frame::default());
    let (mut own, mut others) = (Vec::new(), Vec::new());
    for (step, (key, _)) in COLOURS.iter().cycle().take(REPAINTS).enumerate() {
        // An uneven pause, so that the repaints fall at every phase of QEMU's scan.
        let pause = Duration::from_millis(200 + step as u64 * 7 % 30);
        while tokio::time::timeout(pause, direct.recv_event()).await.is_ok() {}
        while let Ok(update) = tokio::time::timeout(Duration::from_millis(10), live.next()).await {
            apply_update(&mut frame, &update.unwrap().unwrap()).unwrap();
        }
        direct.input(X11Event::Refresh).await.unwrap();
        tokio::io::AsyncWriteExt::write_all(&mut guest, key.as_bytes()).await.unwrap();
        guest.read_u8().await.unwrap();
        let start = Instant::now();
        let through_deskgate = async {
            apply_update(&mut frame, &live.next().await.unwrap().unwrap()).unwrap();
            own.push(ms_since(start));
        };
        let directly = async {
            while !matches!(direct.recv_event().await.unwrap(), VncEvent::RawImage(..)) {}
            others.push(ms_since(start));
        };
        tokio::join!(through_deskgate, directly);
    }
    figures.compare(
        "Repaint to the console's frame",
        "ms",
        &own,
        ("a direct VNC client", &others),
        Target::AtMost(1.5),
    );
}
