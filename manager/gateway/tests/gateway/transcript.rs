//! HTTP messages as they went over a connection, and servers that are scripted by them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    /// The first line and the headers, as they were spelled.
    pub lines: Vec<String>,
    pub body: Vec<u8>,
}

fn line(stream: &mut impl BufRead) -> Option<String> {
    let mut bytes = Vec::new();
    stream.read_until(b'\n', &mut bytes).ok().filter(|length| *length > 0)?;
    Some(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

impl Message {
    pub fn read(stream: &mut impl BufRead, answers_head: bool) -> Option<Self> {
        let lines: Vec<_> = std::iter::from_fn(|| line(stream).filter(|line| !line.is_empty())).collect();
        let status = lines.first()?.strip_prefix("HTTP/").map(|rest| rest[4..7].to_owned());
        let mut message = Self { lines, body: Vec::new() };
        let length = message.header("content-length").map(|length| length.parse().unwrap());
        match status.as_deref() {
            Some("100") => return Self::read(stream, answers_head),
            Some(status) if answers_head || ["101", "204", "304"].contains(&status) => {}
            _ if message.header("transfer-encoding").is_some() => loop {
                let length = u64::from_str_radix(&line(stream)?, 16).unwrap();
                stream.take(length).read_to_end(&mut message.body).ok()?;
                if line(stream).is_none() || length == 0 {
                    break;
                }
            },
            _ => {
                _ = stream
                    .take(length.unwrap_or(if status.is_some() { u64::MAX } else { 0 }))
                    .read_to_end(&mut message.body)
            }
        }
        Some(message)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.lines.iter().filter_map(|line| line.split_once(':'));
        headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }
}

pub fn listen(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    let (listener, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(stream));
        }
    });
    port
}

pub struct Host {
    pub port: u16,
    received: Arc<Mutex<Vec<Message>>>,
}

impl Host {
    /// `answer` is given a connection's requests so far.
    pub fn start(answer: impl Fn(&[Message], &mut TcpStream) + Send + Sync + 'static) -> Self {
        let received = Arc::<Mutex<Vec<Message>>>::default();
        let noted = received.clone();
        let port = listen(move |mut stream| {
            let (mut reader, mut requests) = (BufReader::new(stream.try_clone().unwrap()), Vec::new());
            while let Some(request) = Message::read(&mut reader, false) {
                noted.lock().unwrap().push(request.clone());
                requests.push(request);
                answer(&requests, &mut stream);
            }
        });
        Self { port, received }
    }

    /// It closes the connection after each answer.
    pub fn saying(answer: impl Into<Vec<u8>>) -> Self {
        let answer = answer.into();
        Self::start(move |_, stream| _ = stream.write_all(&answer).and(stream.shutdown(Shutdown::Write)))
    }

    pub fn received(&self) -> Vec<Message> {
        self.received.lock().unwrap().clone()
    }
}

pub fn answer(status: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
    [head.as_bytes(), body.as_ref()].concat()
}

/// What went each way on one connection.
type Bytes = [Arc<Mutex<Vec<u8>>>; 2];

/// Passes connections on to another port, and keeps their bytes.
pub struct Tap {
    pub port: u16,
    connections: Arc<Mutex<Vec<Bytes>>>,
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, kept: &Mutex<Vec<u8>>) {
    let mut room = [0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut room) {
        kept.lock().unwrap().extend(&room[..length]);
        let _ = to.write_all(&room[..length]);
    }
    let _ = to.shutdown(Shutdown::Write);
}

impl Tap {
    pub fn before(port: u16) -> Self {
        let connections = Arc::<Mutex<Vec<Bytes>>>::default();
        let noted = connections.clone();
        let port = listen(move |client| {
            let (server, bytes) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), Bytes::default());
            noted.lock().unwrap().push(bytes.clone());
            std::thread::scope(|scope| {
                scope.spawn(|| copy(&client, &server, &bytes[0]));
                copy(&server, &client, &bytes[1]);
            });
        });
        Self { port, connections }
    }

    /// Each request with its answer.
    pub fn exchanges(&self) -> Vec<[Message; 2]> {
        let mut exchanges = Vec::new();
        for connection in self.connections.lock().unwrap().iter() {
            let [mut sent, mut received] =
                connection.each_ref().map(|bytes| std::io::Cursor::new(bytes.lock().unwrap().clone()));
            while let Some(request) = Message::read(&mut sent, false) {
                let answer = Message::read(&mut received, request.lines[0].starts_with("HEAD"));
                exchanges.push([request, answer.unwrap_or_default()]);
            }
        }
        exchanges
    }
}
