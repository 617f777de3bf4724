//! Logging in to the server.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::backend::Backend;
use super::messages::{MAX_SERVER_MESSAGE_BYTES, Message, SqlError, Wire};
use crate::host::Host;
use crate::stream::Stream;

/// Both of a session's connections must spell a row in the same way, whatever the client has set.
pub const READING_SETTINGS: &str = "SELECT pg_catalog.set_config(name, value, $1) FROM (VALUES
    ('search_path', 'pg_catalog, pg_temp'), ('role', 'none'), ('client_encoding', 'UTF8'), ('row_security', 'off'),
    ('standard_conforming_strings', 'on'), ('TimeZone', 'UTC'), ('DateStyle', 'ISO'), ('IntervalStyle', 'postgres'),
    ('extra_float_digits', '1'), ('bytea_output', 'hex'), ('lc_monetary', 'C'), ('jit', 'off'), ('enable_tidscan', 'on'),
    ('transform_null_equals', 'off'), ('array_nulls', 'on'), ('statement_timeout', '60s'), ('lock_timeout', '2s')
    ) AS settings (name, value)";
const OLDEST_VERSION: u32 = 13;

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub database: String,
    pub password: Option<Vec<u8>>,
}

/// The server wants a password, and the login has none.
#[derive(Debug)]
pub struct NeedsPassword;

impl std::fmt::Display for NeedsPassword {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the database wants a password")
    }
}

async fn open(host: &Host) -> Result<Box<dyn Stream>> {
    let port = host.postgres_port()?;
    let mut stream = host.connect_plainly(port).await?;
    if !port.upstream_tls {
        return Ok(Box::new(stream));
    }
    let mut request = bytes::BytesMut::new();
    frontend::ssl_request(&mut request);
    stream.write_all(&request).await?;
    ensure!(stream.read_u8().await? == b'S', "the database offers no TLS, and the port has `upstream_tls`");
    host.secure(stream).await
}

pub async fn cancel(host: &Host, (process, secret): (i32, i32)) -> Result<()> {
    let (mut stream, mut request) = (open(host).await?, bytes::BytesMut::new());
    frontend::cancel_request(process, secret, &mut request);
    stream.write_all(&request).await?;
    // The server closes the connection once it has acted.
    let _ = stream.read_u8().await;
    Ok(())
}

impl Login {
    pub async fn connect(&self, host: &Host, settings: &[(String, String)]) -> Result<Backend> {
        let mut backend =
            Backend::new(Wire::new(open(host).await?, MAX_SERVER_MESSAGE_BYTES), (0, 0), BTreeMap::new());
        let own = [("user", self.user.as_str()), ("database", &self.database)];
        let settings = settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        frontend::startup_message(settings.chain(own), &mut backend.wire.outgoing)?;
        let (mut scram, is_encrypted) = (None, host.postgres_port()?.upstream_tls);
        loop {
            let message =
                backend.wire.send_and_read().await?.context("the database closed the connection")?;
            match message.tag() {
                b'R' => self.authenticate(&message, &mut scram, is_encrypted, &mut backend.wire)?,
                b'S' => backend.note_parameter(&message)?,
                b'K' => {
                    let mut body = message.body();
                    backend.key = (body.integer()?, body.integer()?);
                }
                b'E' => return Err(SqlError { message, is_denial: false }.into()),
                b'Z' => break,
                _ => {}
            }
        }
        ensure!(
            backend.major_version() >= OLDEST_VERSION,
            "the database gate needs PostgreSQL {OLDEST_VERSION} or later"
        );
        Ok(backend)
    }

    /// A connection that only the gateway uses.
    pub async fn observe(&self, host: &Host) -> Result<Backend> {
        let mut backend = self.connect(host, &[("application_name".into(), "deskgate".into())]).await?;
        backend.queue("SET default_transaction_isolation = 'read committed'", &[])?;
        backend.run(READING_SETTINGS, &["false"]).await?;
        Ok(backend)
    }

    fn authenticate(
        &self,
        request: &Message,
        scram: &mut Option<ScramSha256>,
        is_encrypted: bool,
        wire: &mut Wire,
    ) -> Result<()> {
        let (mut body, out) = (request.body(), &mut wire.outgoing);
        let password = || self.password.as_deref().context(NeedsPassword);
        match (body.integer()?, scram.as_mut()) {
            (0, None) => {}
            (0, Some(_)) => bail!("the database has not proved that it knows the password"),
            (3, _) if is_encrypted => frontend::password_message(password()?, out)?,
            (3, _) => {
                bail!("the database wants the password in the clear; give the port `upstream_tls = true`")
            }
            (5, _) => {
                let hash = md5_hash(self.user.as_bytes(), password()?, body.integer()?.to_be_bytes());
                frontend::password_message(hash.as_bytes(), out)?
            }
            (10, _) => {
                let exchange = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                frontend::sasl_initial_response(SCRAM_SHA_256, exchange.message(), out)?
            }
            (11, Some(exchange)) => {
                exchange.update(&body.0)?;
                frontend::sasl_response(exchange.message(), out)?
            }
            (12, Some(exchange)) => {
                exchange.finish(&body.0)?;
                *scram = None;
            }
            _ => bail!("the database wants a login other than SCRAM, MD5 or a password"),
        }
        Ok(())
    }
}

/// The second connection of a client's, which sees what is committed. It is opened when it is first needed.
pub struct Observer {
    pub host: std::sync::Arc<Host>,
    pub login: Login,
    backend: tokio::sync::Mutex<Option<Backend>>,
}

impl Observer {
    pub fn new(host: std::sync::Arc<Host>, login: Login) -> Self {
        Self { host, login, backend: Default::default() }
    }

    /// A connection that fails, or is given up halfway, is not used again.
    pub async fn rows<const N: usize>(&self, sql: &str, parameters: &[&str]) -> Result<Vec<[String; N]>> {
        let mut kept = self.backend.lock().await;
        if let Some(mut backend) = kept.take() {
            // The server may have closed it for being idle.
            match backend.rows(sql, parameters).await {
                Err(error) if !error.is::<SqlError>() => {}
                rows => return rows.inspect(|_| *kept = Some(backend)),
            }
        }
        let mut backend = self.login.observe(&self.host).await?;
        backend.rows(sql, parameters).await.inspect(|_| *kept = Some(backend))
    }
}
