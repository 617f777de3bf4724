//! A desktop's memory and its network, beside a plain libvirt machine.

use deskgate_api::{Action, Timestamp};
use deskgate_bench::{BareDesktop, Figures, PLAIN_VM, PlainVm, Target, numbers};
use deskgate_gate::profile::Profile;
use deskgate_tests::*;
use deskgate_vm::Hypervisor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::{FILES, terminal};

const BULK_MIB: usize = 16;

async fn shell(desktop: &mut BareDesktop, script: &str) -> String {
    let profile = Profile::parse(format!("image = 'x'\n{FILES}").as_bytes()).unwrap();
    let name = format!("script{}", Timestamp::now().as_millisecond());
    let wrapped = format!("{{\n{script}\n}} >/tmp/{name} 2>&1; mv /tmp/{name} ~/outbox\n");
    let file = profile.permit_put(name.clone(), wrapped.into(), &Default::default()).unwrap();
    desktop.helper.put_file(&file).await.unwrap();
    desktop.send(&Action::type_text(&format!("bash inbox/{name} &\n"))).await.unwrap();
    terminal::patiently(async || String::from_utf8(desktop.helper.get_file(&name, 1 << 20).await.ok()?).ok())
        .await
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
    let (manager, home) =
        (Manager::serve(&[("cold.toml", &cold)]), deskgate_recordings::installation_home().unwrap());
    let hypervisor = Hypervisor::start(&home).await.unwrap();
    let plain = PlainVm::define(&hypervisor, &home, true).await.unwrap();
    plain.save(plain.boot().await.unwrap()).await.unwrap();
    let (own, mut other) = (Desktop::start(&manager, "cold").await, plain.restore().await.unwrap());
    own.run(vec![Action::key("ctrl+u")]).await;
    let [pages, cache] = private_memory(&own.id);
    let restored = ("virsh restore", &private_memory(PLAIN_VM)[..1]);
    figures.compare("Private guest pages", "MiB", &[pages], restored, Target::TimesBetter(10.0));
    figures.report("TCG's cache", "MiB", &[cache]);

    let mut samples: [[Vec<f64>; 3]; 2] = Default::default();
    for _ in 0..3 {
        let name = own.start_script(&network_script(port)).await;
        let own_times = terminal::patiently(async || own.try_output(&name).await).await;
        for (times, samples) in
            [own_times, shell(&mut other, &network_script(port)).await].iter().zip(&mut samples)
        {
            numbers(times)
                .unwrap()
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
    plain.destroy().unwrap();
    hypervisor.shut_down().await;
}
