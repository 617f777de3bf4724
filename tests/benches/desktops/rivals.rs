//! Screenshot, click and typing, beside cua-computer-server in the guest and vncdotool on the host.

use std::process::Command;

use deskgate_bench::{Figures, Target};
use deskgate_tests::*;

use crate::terminal::{obey, patiently};
use crate::{FILES, SOURCES, run};

/// It has no route out, and is told to report to nobody all the same.
const CUA: &str = "PYTHONPATH=/opt/cua CUA_TELEMETRY_ENABLED=false python3 -m computer_server --host 127.0.0.1 --port 8000 >/tmp/cua.log 2>&1 &
until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do kill -0 $! || { cat /tmp/cua.log; break; }; sleep 1; done
python3 inbox/rivals.py cua; kill $!";

fn samples(output: &str, work: &str) -> Vec<f64> {
    let seconds = output.lines().filter_map(|line| line.strip_prefix(work)?.trim().parse::<f64>().ok());
    let samples: Vec<_> = seconds.map(|seconds| seconds * 1e3).collect();
    assert!(samples.len() > 5, "{output}");
    samples
}

pub async fn measure(figures: &mut Figures) {
    let manager = Manager::serve(&[(
        "test.toml",
        &format!(
            "image = 'bench-terminal'\n{FILES}warm.clones = 0\nscreen.default = 'allow'\nscreen.rules = [{{ name = 'the terminal', verdict = 'allow', control = {{ role = 'opaque' }} }}]"
        ),
    )]);
    let (desktop, script) =
        (Desktop::start(&manager, "test").await, format!("{SOURCES}/benches/desktops/rivals.py"));
    desktop.agent.put_file(&desktop.id, "rivals.py", std::fs::read(&script).unwrap()).await.unwrap();
    // cua types by sending events to the window. xterm must be told to take them, and then to still report clicks.
    obey(&desktop, "xterm -title Rivals -maximized -xrm '*allowSendEvents: true' -xrm '*disallowedMouseOps:' -e python3 inbox/rivals.py terminal").await;
    desktop.find("window", "Rivals").await;
    desktop.run(vec![deskgate_api::Action::Wait { seconds: 3.0 }]).await;

    let on_host = |arguments: &[&str]| {
        let python = format!("{SOURCES}/../target/rivals/bin/python");
        String::from_utf8(run(Command::new(python).arg(&script).args(arguments))).unwrap()
    };
    let own =
        on_host(&["deskgate", &format!("{}/v1/sessions/{}", manager.url, desktop.id), &desktop.agent_token]);
    let socket = sockets_of(&desktop.id).join(format!("{}.vnc", desktop.id));
    let vncdotool = on_host(&["vncdotool", socket.to_str().unwrap()]);
    let name = obey(&desktop, CUA).await;
    let cua = patiently(async || desktop.try_output(&name).await).await;
    for (work, title) in [
        ("screenshot", "A screenshot"),
        ("click", "A click, until it shows"),
        ("typing", "200 characters, until they show"),
    ] {
        for (rival, output) in [("cua-computer-server", &cua), ("vncdotool", &vncdotool)] {
            figures.compare(
                title,
                "ms",
                &samples(&own, work),
                (rival, &samples(output, work)),
                Target::TimesBetter(1.0),
            );
        }
    }
}
