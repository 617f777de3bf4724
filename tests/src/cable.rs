//! A relay in front of a server on loopback, which a test can cut and can listen in on.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// It has a thread of its own, so that it goes on while the test waits for a command.
pub struct Cable {
    pub port: u16,
    is_cut: watch::Sender<bool>,
    sent: Arc<Mutex<Vec<u8>>>,
}

async fn carry(mut near: TcpStream, port: u16, sent: &Mutex<Vec<u8>>) -> std::io::Result<()> {
    let (mut far, mut buffer) = (TcpStream::connect(("127.0.0.1", port)).await?, vec![0; 1 << 16]);
    [&near, &far].into_iter().try_for_each(|end| end.set_nodelay(true))?;
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (near.split(), far.split());
    let up = async {
        while let count @ 1.. = from_near.read(&mut buffer).await? {
            sent.lock().unwrap().extend(&buffer[..count]);
            to_far.write_all(&buffer[..count]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = up => ended,
        ended = tokio::io::copy(&mut from_far, &mut to_near) => ended.map(drop),
    }
}

impl Cable {
    pub fn to(server_port: u16) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let ((is_cut, mut state), sent) = (watch::channel(false), Arc::<Mutex<Vec<u8>>>::default());
        let heard = sent.clone();
        let serve = async move {
            while state.wait_for(|is_cut| !is_cut).await.is_ok() {
                let (listener, mut connections) =
                    (TcpListener::bind(("127.0.0.1", port)).await.unwrap(), tokio::task::JoinSet::new());
                let accept = async {
                    while let Ok((near, _)) = listener.accept().await {
                        let heard = heard.clone();
                        connections.spawn(async move { carry(near, server_port, &heard).await });
                    }
                };
                tokio::select! {
                    () = accept => return,
                    cut = state.wait_for(|is_cut| *is_cut) => if cut.is_err() { return },
                }
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        Self { port, is_cut, sent }
    }

    /// While it is cut, its connections are gone and its port is closed.
    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }

    /// How often the server was sent this.
    pub fn count(&self, text: &str) -> usize {
        memchr::memmem::find_iter(&self.sent.lock().unwrap(), text).count()
    }
}
