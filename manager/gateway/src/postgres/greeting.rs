//! The first messages of a guest's connection.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::messages::{Body, MAX_CLIENT_MESSAGE_BYTES, Message, Wire};
use crate::host::Host;
use crate::stream::Stream;

const MAX_GREETING_BYTES: usize = 10_000;
const VERSION_3: i32 = 3 << 16;
const CANCEL: i32 = 80877102;
const WANTS_TLS: i32 = 80877103;
const WANTS_GSS: i32 = 80877104;

pub enum Greeting {
    Cancel { key: (i32, i32) },
    Start(Box<Client>),
}

pub struct Client {
    pub wire: Wire,
    pub user: String,
    pub database: String,
    pub settings: Vec<(String, String)>,
    /// Tells the task that accounts for its bytes.
    pub dropped: DropGuard,
    /// The server's parameters as the client knows them.
    told: BTreeMap<Bytes, Bytes>,
}

pub async fn read(mut stream: Box<dyn Stream>, host: &Host) -> Result<Greeting> {
    // A client may ask for two kinds of encryption before it starts.
    for _ in 0..3 {
        let length = stream.read_u32().await? as usize;
        ensure!((8..=MAX_GREETING_BYTES).contains(&length), "the guest does not speak PostgreSQL's protocol");
        let mut bytes = vec![0; length - 4];
        stream.read_exact(&mut bytes).await?;
        let mut body = Body(bytes.into());
        match body.integer()? {
            CANCEL => return Ok(Greeting::Cancel { key: (body.integer()?, body.integer()?) }),
            WANTS_GSS => stream.write_u8(b'N').await?,
            WANTS_TLS => {
                stream.write_u8(b'S').await?;
                stream = host.accept_tls(stream).await?;
            }
            version if version >> 16 == 3 => {
                return Ok(Greeting::Start(Client::new(stream, version, body)?.into()));
            }
            _ => bail!("the guest does not speak version 3 of PostgreSQL's protocol"),
        }
    }
    bail!("the guest does not start")
}

impl Client {
    fn new(stream: Box<dyn Stream>, version: i32, mut body: Body) -> Result<Self> {
        let mut settings = Vec::new();
        while body.0.len() > 1 {
            settings.push((body.text()?, body.text()?));
        }
        let mut take =
            |name: &str| settings.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value);
        let user = take("user").unwrap_or_default();
        let database = take("database").filter(|name| !name.is_empty()).unwrap_or(user.clone());
        let mut wire = Wire::new(stream, 1 << 20);
        let options: Vec<_> =
            settings.extract_if(.., |(key, _)| key.starts_with("_pq_.")).map(|(key, _)| key + "\0").collect();
        if version != VERSION_3 || !options.is_empty() {
            let count = (options.len() as u32).to_be_bytes();
            wire.push(&Message::new(b'v', &[&VERSION_3.to_be_bytes(), &count, options.concat().as_bytes()]));
        }
        Ok(Self {
            wire,
            user,
            database,
            settings,
            dropped: CancellationToken::new().drop_guard(),
            told: BTreeMap::new(),
        })
    }

    /// In the clear, since the gateway needs it for its second connection. Nobody else is on the guest's wire.
    pub async fn ask_for_password(&mut self) -> Result<Vec<u8>> {
        self.wire.push(&Message::new(b'R', &[&3_u32.to_be_bytes()]));
        let answer = self.wire.send_and_read().await?.filter(|answer| answer.tag() == b'p');
        Ok(answer.context("the guest gave no password")?.body().c_string()?.into())
    }

    pub fn admit(&mut self, (process, secret): (i32, i32)) {
        self.wire.incoming.decoder_mut().set_max_frame_length(MAX_CLIENT_MESSAGE_BYTES);
        self.wire.push(&Message::new(b'R', &[&[0; 4]]));
        self.wire.push(&Message::new(b'K', &[&process.to_be_bytes(), &secret.to_be_bytes()]));
    }

    pub fn tell_parameters(&mut self, parameters: &BTreeMap<Bytes, Bytes>) {
        if self.told != *parameters {
            for (name, value) in parameters.iter().filter(|(name, value)| self.told.get(*name) != Some(value))
            {
                self.wire.push(&Message::new(b'S', &[name, b"\0", value, b"\0"]));
            }
            self.told = parameters.clone();
        }
    }
}
