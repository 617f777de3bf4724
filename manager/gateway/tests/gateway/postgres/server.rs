//! A PostgreSQL server in a temporary folder, and the gate in front of it.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use deskgate_api::PostingState;
use deskgate_gate::profile::SqlRules;
use deskgate_gate::sql::{Backlog, News, Order, Sealed, show};
use tempfile::TempDir;

use crate::rig::{Rig, SECRET, eventually, run};

pub const LOGIN: &str = "[sql]\ndatabase = 'books'\nuser = 'clerk'\npassword = 'key'\n";

pub struct Server {
    pub port: u16,
    pub folder: TempDir,
    process: Child,
}

/// `POSTGRES_PROGRAMS` names the folder of another version's.
pub fn program(name: &str) -> Command {
    let versions =
        std::fs::read_dir("/usr/lib/postgresql").unwrap().map(|version| version.unwrap().path().join("bin"));
    let folder = std::env::var_os("POSTGRES_PROGRAMS").map_or_else(|| versions.max().unwrap(), PathBuf::from);
    let mut command = Command::new(folder.join(name));
    command.env_clear().env("PGPASSWORD", SECRET).env("PGCLIENTENCODING", "UTF8").current_dir("/");
    command
}

/// Each line of `script` is sent by itself. Gives what was printed, with the errors in their places.
pub fn psql(port: u16, login: &str, script: impl AsRef<[u8]>) -> String {
    let (mut printed, output) = std::io::pipe().unwrap();
    let mut command = program("psql");
    command.args(["-XAtq", &format!("host=127.0.0.1 port={port} dbname=books sslmode=disable {login}")]);
    let mut psql =
        command.stdin(Stdio::piped()).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
    drop(command);
    let _ = psql.stdin.take().unwrap().write_all(script.as_ref());
    let mut text = Vec::new();
    std::io::copy(&mut printed, &mut text).unwrap();
    psql.wait().unwrap();
    String::from_utf8_lossy(&text).trim().to_owned()
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
        let data = folder.path().join("data");
        let as_owner = |name| {
            // It ends with this thread, however that ends.
            let mut command = Command::new("setpriv");
            if folder.path().metadata().unwrap().uid() == 0 {
                command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
            }
            command
                .args(["--pdeathsig", "QUIT"])
                .arg(program(name).get_program())
                .env_clear()
                .current_dir("/");
            command.env("PGDATA", &data);
            command
        };
        run(as_owner("initdb").args(["-Uowner", "--no-sync", "-EUTF8", "--locale=C"]));
        let rules = "local all all trust\nhost all owner 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 md5\n";
        std::fs::write(data.join("pg_hba.conf"), rules).unwrap();
        let key = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        for (name, text) in [("server.crt", key.cert.pem()), ("server.key", key.signing_key.serialize_pem())]
        {
            std::fs::write(data.join(name), text).unwrap();
            std::fs::set_permissions(data.join(name), PermissionsExt::from_mode(0o600)).unwrap();
            std::os::unix::fs::chown(data.join(name), Some(data.metadata().unwrap().uid()), None).unwrap();
        }
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut serve = as_owner("postgres");
        serve
            .args(["-Fl", "-h127.0.0.1", &format!("-p{port}"), "-cmax_prepared_transactions=2", "-k"])
            .arg(&data);
        let server = Self {
            port,
            process: serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
            folder,
        };
        let as_admin = |script: &str| psql(port, "user=owner dbname=postgres", script);
        eventually(|| as_admin("SELECT 1") == "1");
        let set_up = format!(
            "SET password_encryption = 'scram-sha-256'; CREATE USER clerk PASSWORD '{SECRET}';
             CREATE DATABASE seed;\n\\c seed\n{}",
            include_str!("books.sql")
        );
        assert_eq!(as_admin(&set_up), "");
        server.reset();
        server
    }

    pub fn reset(&self) {
        let script = "SET client_min_messages = error; DROP DATABASE IF EXISTS books (FORCE); CREATE DATABASE books TEMPLATE seed;";
        assert_eq!(psql(self.port, "user=owner dbname=postgres", script), "");
    }

    /// As a colleague sees it.
    pub fn query(&self, script: &str) -> String {
        psql(self.port, "user=owner", script)
    }

    pub fn dump(&self) -> String {
        let dump = run(program("pg_dump").args([
            "-Uowner",
            "-h127.0.0.1",
            &format!("-p{}", self.port),
            "--create",
            "books",
        ]));
        // That line has a random key.
        dump.lines().filter(|line| !line.contains("restrict ")).collect::<Vec<_>>().join("\n")
    }

    /// `rules` go on from `[sql]`, which fixes the login.
    pub fn gate(&self, rules: &str) -> Gate {
        self.gate_with(&format!("{LOGIN}{rules}"))
    }

    pub fn gate_with(&self, sql: &str) -> Gate {
        Gate(Rig::start("postgres", self.port, sql))
    }

    pub fn has_open_transaction(&self) -> bool {
        self.query("SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND backend_type = 'client backend'") != "0"
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        run(Command::new("kill").args(["-QUIT", &self.process.id().to_string()]));
        self.process.wait().unwrap();
    }
}

/// The test stands in for the session.
pub struct Gate(pub Rig);

impl Gate {
    pub fn psql(&self, script: impl AsRef<[u8]>) -> String {
        psql(self.0.port, "user=guest password=placeholder", script)
    }

    pub fn backlog(&self) -> Backlog {
        let seen = self.0.seen();
        let latest = seen
            .news
            .iter()
            .rev()
            .find_map(|news| if let News::Backlog(backlog) = news { Some(*backlog) } else { None });
        latest.unwrap_or_default()
    }

    pub fn until_backlog(&self, wanted: Backlog) {
        eventually(|| self.backlog() == wanted);
    }

    pub fn order(&self, order: Order) {
        self.0.route.database().unwrap().order(order);
    }

    #[track_caller]
    pub fn take_news(&self, is_wanted: impl Fn(&News) -> bool) -> News {
        let mut found = None;
        eventually(|| {
            let news = &mut self.0.seen().news;
            found = news.iter().position(&is_wanted).map(|index| news.remove(index));
            found.is_some()
        });
        found.unwrap()
    }

    /// `None` while the client is writing.
    pub fn try_to_seal(&self) -> Option<Sealed> {
        self.until_backlog(Backlog::Held);
        self.order(Order::Seal);
        match self.take_news(|news| matches!(news, News::Sealed(_) | News::Busy | News::Lost(_))) {
            News::Sealed(sealed) => Some(*sealed),
            News::Busy => None,
            lost => panic!("{lost:?}"),
        }
    }

    /// Each changed value that the reviewer is shown.
    pub fn seal(&self) -> Vec<String> {
        let sealed = self.try_to_seal().unwrap();
        let fields = show(
            &SqlRules::default(),
            sealed.rows.iter().map(|row| &row.change),
            &sealed.names,
            &sealed.keys,
        )
        .fields;
        let line = |field: deskgate_api::FieldChange| {
            let [before, after] = [field.before, field.after].map(|value| value.unwrap_or("-".into()));
            format!("{}.{}: {before} → {after}", field.section, field.label)
        };
        fields.into_iter().filter(|field| field.is_changed()).map(line).collect()
    }

    pub fn commit(&self) -> PostingState {
        self.order(Order::Commit);
        match self.take_news(|news| matches!(news, News::Concluded(_) | News::Lost(_))) {
            News::Concluded(posting) => posting.state,
            _ => PostingState::Failed,
        }
    }
}
