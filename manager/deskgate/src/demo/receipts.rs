//! The server of the `win32` and `green-screen` programs, on loopback. It keeps its postings in memory.
//!
//! A request is one line of UTF-8, with tabs between its parts. `POST supplier reference item quantity…`
//! is answered with `OK number` or `ERROR message`, and `LIST` with a line for each posting.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_POSTINGS: usize = 1000;
const FIRST_NUMBER: usize = 5001;

pub async fn serve() -> std::io::Result<SocketAddr> {
    let (listener, postings) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Mutex::new(Vec::new())));
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let postings = postings.clone();
            tokio::spawn(async move {
                let mut line = String::new();
                BufReader::new((&mut client).take(MAX_LINE_BYTES)).read_line(&mut line).await?;
                let answer = answer(&line, &mut postings.lock().expect("no holder panics"));
                client.write_all(answer.as_bytes()).await
            });
        }
    });
    Ok(address)
}

fn answer(line: &str, postings: &mut Vec<String>) -> String {
    let parts: Vec<_> = line.strip_suffix('\n').unwrap_or_default().split('\t').collect();
    let is_line = |line: &[&str]| matches!(line, [item, quantity] if !item.is_empty() && quantity.parse::<u32>().is_ok());
    let error = match parts.as_slice() {
        ["LIST"] => return postings.concat(),
        ["POST", "", ..] => "The supplier is missing",
        ["POST", _, _] => "There are no lines",
        ["POST", ..] if postings.len() >= MAX_POSTINGS => "The journal is full",
        ["POST", _, _, lines @ ..] if lines.chunks(2).all(is_line) => {
            let number = format!("GR-{}", FIRST_NUMBER + postings.len());
            postings.push(format!("{number}\t{}\n", parts[1..].join("\t")));
            return format!("OK\t{number}\n");
        }
        ["POST", ..] => "Each line needs an item and a whole quantity",
        _ => "Unknown request",
    };
    format!("ERROR\t{error}\n")
}
