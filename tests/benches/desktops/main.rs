//! deskgate through its API, beside each baseline. `docs/performance.md` gives the method.
//! Arguments name the groups to run; without any, all are.

mod erp;
mod figures;
mod plain_vm;
mod scale;
mod starts;
mod terminal;

use std::path::Path;
use std::process::Command;

use deskgate_tests::deskgate;

use crate::figures::Figures;

const SOURCES: &str = env!("CARGO_MANIFEST_DIR");
const GROUPS: [&str; 4] = ["starts", "terminal", "erp", "scale"];
const FILES: &str = "files = { put = true, get = true }\n";

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The ERP's image, with the baselines' tools and a way to run them.
fn build_image() {
    let (folder, stock) =
        (tempfile::tempdir().unwrap(), Path::new(SOURCES).join("../golden-images/goods-receipt/."));
    run(Command::new("cp").arg("-r").args([
        &stock,
        &Path::new(SOURCES).join("benches/desktops/image/."),
        folder.path(),
    ]));
    run(deskgate(&["image", "build", "bench", "--from"]).arg(folder.path()));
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
            "starts" => starts::measure(&mut figures).await,
            "terminal" => terminal::measure(&mut figures).await,
            "erp" => erp::measure(&mut figures).await,
            _ => scale::measure(&mut figures).await,
        }
    }
    figures.save(
        &std::env::var_os("BENCH_JSON").map_or(Path::new(SOURCES).join("../target/bench.json"), Into::into),
    );
    std::process::ExitCode::SUCCESS
}
