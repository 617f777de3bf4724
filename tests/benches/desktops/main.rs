//! The figures that `deskgate bench` leaves out. `docs/performance.md` gives the method.
//! Arguments name the groups to run; without any, all are.

mod erp;
mod network;
mod queue;
mod rivals;
mod scale;
mod terminal;

use std::path::Path;
use std::process::Command;

use deskgate_bench::Figures;
use deskgate_tests::deskgate;

const SOURCES: &str = env!("CARGO_MANIFEST_DIR");
const GROUPS: [&str; 6] = ["network", "terminal", "rivals", "erp", "queue", "scale"];
const FILES: &str = "files = { put = true, get = true }\n";

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// A terminal, with the baselines' tools and a way to run them. `scripts/setup.sh bench` fetches cua.
fn build_image() {
    let folder = tempfile::tempdir().unwrap();
    for (from, to) in [("benches/desktops/image/.", ""), ("../target/rivals/guest/.", "files")] {
        run(Command::new("cp").arg("-r").args([Path::new(SOURCES).join(from), folder.path().join(to)]));
    }
    run(deskgate(&["image", "build", "bench-terminal", "--from"]).arg(folder.path()));
    run(&mut deskgate(&["demo", "--prepare"]));
}

/// QEMU's user network would give a guest the host's routes, so there are none.
fn run_again_without_network(arguments: &[String]) -> std::process::ExitCode {
    let mut unshare = Command::new("unshare");
    if !nix::unistd::geteuid().is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    unshare
        .args(["--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "-"])
        .arg(std::env::current_exe().unwrap());
    u8::from(!unshare.arg("--isolated").args(arguments).status().unwrap().success()).into()
}

#[tokio::main]
async fn main() -> std::process::ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some(deskgate_vm::SUPERVISE) => {
            return u8::from(deskgate_vm::supervise(None).is_err()).into();
        }
        Some("--isolated") => deskgate_tests::allow_long_run(),
        _ => {
            build_image();
            return run_again_without_network(&arguments);
        }
    }
    let named: Vec<_> =
        GROUPS.into_iter().filter(|group| arguments.iter().any(|argument| argument == group)).collect();
    let mut figures = Figures::default();
    for group in if named.is_empty() { &GROUPS[..] } else { &named } {
        match *group {
            "network" => network::measure(&mut figures).await,
            "rivals" => rivals::measure(&mut figures).await,
            "queue" => queue::measure(&mut figures).await,
            "terminal" => terminal::measure(&mut figures).await,
            "erp" => erp::measure(&mut figures).await,
            _ => scale::measure(&mut figures).await,
        }
    }
    figures.save(&Path::new(SOURCES).join("../target/bench-desktops.json")).unwrap();
    std::process::ExitCode::SUCCESS
}
