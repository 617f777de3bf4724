//! The second demo's books: a PostgreSQL server of its own on loopback, with a small book of GnuCash's.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deskgate_server::home::{create_private_folder, random_bytes};
use deskgate_server::stock::GNUCASH;
use deskgate_vm::process::{Group, log_tail, run_logged, unprivileged};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub const DATABASE: &str = "books";
pub const USER: &str = "clerk";
const START_LIMIT: Duration = Duration::from_secs(60);

pub struct Books {
    pub port: u16,
    pub password: String,
    programs: PathBuf,
    /// It has the socket on which `owner` needs no password.
    pub folder: PathBuf,
    server: Group,
}

/// Debian keeps the server's programs off the path.
fn find_programs() -> Result<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs =
        versions.map(|version| version.path().join("bin")).filter(|folder| folder.join("initdb").exists());
    programs.max().context("this demo needs PostgreSQL; `make demo APP=gnucash` installs it")
}

/// Guests talk to the server, so it must not be root. It ends with this process, however that ends.
fn command(program: &Path, folder: &Path) -> Result<Command> {
    let mut command = unprivileged("setpriv", &[folder])?;
    command.args(["--pdeathsig", "QUIT"]).arg(program).env_clear().env("PGDATA", folder).current_dir("/");
    Ok(command)
}

impl Books {
    pub async fn start(folder: &Path) -> Result<Self> {
        let (programs, log) = (find_programs()?, folder.with_extension("log"));
        let folder = create_private_folder(folder.to_owned())?;
        let mut create = command(&programs.join("initdb"), &folder)?;
        create.args([
            "--username=owner",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
            "--no-sync",
            "-EUTF8",
        ]);
        run_logged(&mut create, &log, |_| ()).await.context("cannot create the demo's database")?;

        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut serve = command(&programs.join("postgres"), &folder)?;
        serve.args(["-F", "-h", "127.0.0.1", "-p", &port.to_string(), "-k"]).arg(&folder);
        let server =
            Group::spawn(serve.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?))?;
        let books = Self { port, password: hex::encode(random_bytes::<10>()?), programs, folder, server };
        let is_up = async {
            while books.query("postgres", "").await.is_err() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        ensure!(
            tokio::time::timeout(START_LIMIT, is_up).await.is_ok(),
            "PostgreSQL did not start; {}",
            log_tail(&log)
        );

        let account =
            format!("CREATE USER {USER} PASSWORD '{}'; CREATE DATABASE {DATABASE};", books.password);
        books.query("postgres", &account).await?;
        let scripts =
            ["book/seed.sql", "book/empty-tables.sql"].map(|name| GNUCASH.get_file(name)?.contents_utf8());
        let rights = format!(
            "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {USER};
             GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {USER};"
        );
        books.query(DATABASE, &(scripts.into_iter().flatten().collect::<String>() + &rights)).await?;
        Ok(books)
    }

    async fn query(&self, database: &str, sql: &str) -> Result<String> {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.args(["-XqAt", "-vON_ERROR_STOP=1", "-Uowner", "-p", &self.port.to_string(), "-h"])
            .arg(&self.folder)
            .arg(database);
        let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        psql.stdin.take().context("no pipe")?.write_all(sql.as_bytes()).await?;
        let output = psql.wait_with_output().await?;
        ensure!(output.status.success(), "psql: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    /// Asks the database itself, not the guest.
    pub async fn describe(&self) -> Result<String> {
        let splits = "SELECT string_agg(format('%s %s on %s for %s', t.description, t.num, a.name, round(1.0 * value_num / value_denom, 2)), ', ')
            FROM splits JOIN transactions t ON t.guid = tx_guid JOIN accounts a ON a.guid = account_guid";
        let booked = self.query(DATABASE, splits).await?;
        Ok(if booked.is_empty() { "nothing is booked".into() } else { booked })
    }

    pub async fn stop(mut self) {
        self.server.terminate();
        let _ = self.server.0.wait().await;
    }
}
