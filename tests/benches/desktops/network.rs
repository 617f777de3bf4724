//! Starting a desktop, its memory and its network, beside a plain libvirt machine.

use std::time::{Duration, Instant};

use deskgate_api::{Action, ActionBatch};
use deskgate_recordings::Frame;
use deskgate_tests::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::figures::{Figures, Target, ms_since, numbers};
use crate::plain_vm::{self, PlainVm};
use crate::{FILES, terminal};

const STARTS: usize = 9;
const BULK_MIB: usize = 16;
/// The clean-up of one machine must not fall into the start of the next.
const CALM: Duration = Duration::from_millis(2500);

async fn start_and_press(manager: &Manager, profile: &str, untouched: &[u8]) -> (f64, Desktop) {
    let start = Instant::now();
    let desktop = Desktop::start(manager, profile).await;
    let key =
        ActionBatch { actions: vec![Action::key("x")], settle_seconds: Some(0.0), ..ActionBatch::default() };
    desktop.agent.act_batch(&desktop.id, &key).await.unwrap();
    while desktop.agent.screenshot(&desktop.id).await.unwrap() == untouched {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    (ms_since(start), desktop)
}

/// In MiB: what it alone holds of the guest's memory, and TCG's cache.
fn private_memory(domain: &str) -> [f64; 2] {
    let maps = std::fs::read_to_string(qemu_of(domain).unwrap().join("smaps")).unwrap();
    let (mut found, mut is_code, mut is_guest) = ([0.0; 2], false, false);
    for words in maps.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        match words[..] {
            ["Size:", size, _] => is_guest = size == (384 << 10).to_string(),
            ["Anonymous:", size, _] if is_guest || is_code => {
                found[usize::from(is_code)] += size.parse::<f64>().unwrap() / 1024.0
            }
            [range, rights, ..] if range.contains('-') => is_code = rights.starts_with("rwx"),
            _ => {}
        }
    }
    found
}

/// `d` asks for the bulk, `u` announces it, and any other byte is echoed.
async fn serve(listener: TcpListener) {
    while let Ok((mut stream, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut bulk = vec![0; BULK_MIB << 20];
            stream.set_nodelay(true)?;
            while let Ok(asked) = stream.read_u8().await {
                match asked {
                    b'd' => stream.write_all(&bulk).await?,
                    b'u' => stream.read_exact(&mut bulk).await.and(stream.write_u8(asked).await)?,
                    _ => stream.write_u8(asked).await?,
                }
            }
            std::io::Result::Ok(())
        });
    }
}

fn network_script(port: u16) -> String {
    format!(
        "python3 - <<'END'
import socket, time
host = socket.create_connection(('192.0.2.2', {port}))
host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
room = bytearray({BULK_MIB} << 20)
for sent, wanted in [(b'd', len(room)), (b'u' + room, 1)] * 3 + [(b'e', 1)] * 200:
    start = time.perf_counter()
    host.sendall(sent)
    while wanted:
        wanted -= host.recv_into(room, wanted)
    print((time.perf_counter() - start) * 1e3)
END"
    )
}

pub async fn measure(figures: &mut Figures) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(serve(listener));
    let cold = format!(
        "image = 'workbench'\n{FILES}ungated = true\negress = {{ host = 'erp.test', address = '127.0.0.1', ports = [{{ port = {port}, protocol = 'tcp' }}] }}\n"
    );
    let manager = Manager::serve(&[
        ("cold.toml", &cold),
        ("warm.toml", &format!("{cold}warm = {{ clones = 1, keys = ['a', 'Backspace'] }}")),
    ]);
    let untouched = Desktop::start(&manager, "cold").await;
    let (picture, _) = (untouched.agent.screenshot(&untouched.id).await.unwrap(), untouched.end().await);
    let calm = async || {
        eventually("the pool", async || {
            (manager.operator.profiles().await.unwrap()[1].warm == 1).then_some(())
        })
        .await;
        tokio::time::sleep(CALM).await;
    };

    let (plain, mut boots) = (PlainVm::define().await, Vec::new());
    for is_last in [false, true] {
        calm().await;
        let start = Instant::now();
        let mut desktop = plain.boot().await;
        desktop.answer_a_key().await;
        boots.push(ms_since(start));
        desktop.send(Action::key("ctrl+u")).await;
        desktop.rest().await;
        if is_last { plain.save() } else { plain.destroy() }
    }
    let [mut restores, mut colds, mut warms, mut own_pages, mut plain_pages, mut caches] = Default::default();
    for _ in 0..STARTS {
        let start = Instant::now();
        plain.restore().await.answer_a_key().await;
        Vec::push(&mut restores, ms_since(start));
        plain_pages.push(private_memory(plain_vm::NAME)[0]);
        plain.destroy();
        for (profile, times) in [("cold", &mut colds), ("warm", &mut warms)] {
            let (time, desktop) = start_and_press(&manager, profile, &picture).await;
            times.push(time);
            let [pages, cache] = private_memory(&desktop.id);
            own_pages.push(pages);
            caches.push(cache);
            let shown = desktop.agent.screenshot(&desktop.id).await.unwrap();
            let changed =
                Frame::from_png(&shown).unwrap().changed_regions(&Frame::from_png(&picture).unwrap());
            assert!(matches!(changed[..], [key] if key.width <= 32), "{changed:?}");
            desktop.end().await;
            calm().await;
        }
    }
    let work = "Request to a desktop that answers a key";
    figures.compare(work, "ms", &colds, ("overlay and boot", &boots), Target::TimesBetter(60.0));
    figures.compare(work, "ms", &colds, ("virsh restore", &restores), Target::TimesBetter(2.0));
    figures.compare(
        "The same from the warm pool",
        "ms",
        &warms,
        ("virsh restore", &restores),
        Target::TimesBetter(25.0),
    );
    figures.compare(
        "Private guest pages",
        "MiB",
        &own_pages,
        ("virsh restore", &plain_pages),
        Target::TimesBetter(10.0),
    );
    figures.report("TCG's cache", "MiB", &caches);

    let (own, mut other) = (Desktop::start(&manager, "cold").await, plain.restore().await);
    let mut samples: [[Vec<f64>; 3]; 2] = Default::default();
    for _ in 0..3 {
        let name = own.start_script(&network_script(port)).await;
        let own_times = terminal::patiently(async || own.try_output(&name).await).await;
        for (times, samples) in [own_times, other.shell(&network_script(port)).await].iter().zip(&mut samples)
        {
            numbers(times)
                .into_iter()
                .enumerate()
                .for_each(|(index, time)| samples[if index < 6 { index % 2 } else { 2 }].push(time));
        }
    }
    for (index, work) in ["16 MiB down", "16 MiB up", "A request and its answer"].into_iter().enumerate() {
        figures.compare(
            work,
            "ms",
            &samples[0][index],
            ("QEMU's user network", &samples[1][index]),
            Target::AtMost(1.0),
        );
    }
    plain.destroy();
    plain.shut_down().await;
}
