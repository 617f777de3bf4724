//! `deskgate` processes that a test starts, and ends by their ids.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use deskgate_client::Client;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::Erp;

pub fn program(name: &str) -> Command {
    let beside = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let path = std::env::var_os("DESKGATE_TEST_PROGRAMS").map_or_else(beside, PathBuf::from).join(name);
    assert!(path.exists(), "{} is not built; run `make test`", path.display());
    let mut command = Command::new(path);
    command
        .env_remove("DISPLAY")
        .env_remove("WAYLAND_DISPLAY")
        .env("DESKGATE_LOG", "error,vnc=off")
        .stdin(Stdio::null());
    command
}

pub fn deskgate(arguments: &[&str]) -> Command {
    let mut command = program("deskgate");
    command.args(arguments);
    command
}

pub struct Process(pub Child);

impl Process {
    /// Also gives its first line of output.
    pub fn start(command: &mut Command) -> (Self, String) {
        let mut process = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        crate::watchdog::watch(process.0.id());
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "{command:?} did not start");
        (process, line.trim().to_owned())
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        if self.0.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
        }
        let status = self.0.wait().unwrap();
        crate::watchdog::release(self.0.id());
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop(Signal::SIGTERM);
    }
}

/// A manager, with a client for each role.
pub struct Manager {
    pub url: String,
    pub admin: Client,
    pub operator: Client,
    pub reviewer: Client,
    pub auditor: Client,
    pub tokens: Value,
    pub process: Process,
    folder: Option<TempDir>,
}

impl Manager {
    fn new(process: Process, url: String, tokens: Value, folder: Option<TempDir>) -> Self {
        let [admin, operator, reviewer, auditor] =
            ROLES.map(|role| Client::new(&url, tokens[role].as_str().unwrap()).unwrap());
        Self { url, admin, operator, reviewer, auditor, tokens, process, folder }
    }

    /// Also gives all that the demo printed about itself.
    fn of_demo(app: &str) -> (Self, Value) {
        let (process, line) = Process::start(&mut deskgate(&["demo", "--app", app, "--serve", "--json"]));
        let started: Value = serde_json::from_str(&line).unwrap();
        let url = started["url"].as_str().unwrap().to_owned();
        (Self::new(process, url, started["tokens"].clone(), None), started)
    }

    /// `deskgate serve`, with its own database and these files as its profiles folder.
    pub fn serve(files: &[(&str, &str)]) -> Self {
        Self::serve_with(files, &[])
    }

    pub fn serve_with(files: &[(&str, &str)], flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
        let token = |role| {
            let output = deskgate(&[
                "token",
                "create",
                "--role",
                role,
                "--principal",
                role,
                "--database",
                &database(&folder),
            ])
            .output()
            .unwrap();
            assert!(output.status.success(), "{output:?}");
            (role, String::from_utf8(output.stdout).unwrap().trim().to_owned())
        };
        let tokens = ROLES.map(token).into_iter().collect();
        Self::serve_from(deskgate(&[]), folder, tokens, flags)
    }

    fn serve_from(mut command: Command, folder: TempDir, tokens: Value, flags: &[&str]) -> Self {
        command.args(["serve", "--listen", "127.0.0.1:0", "--database", &database(&folder), "--profiles"]);
        let (process, line) = Process::start(command.arg(folder.path()).args(flags));
        Self::new(process, line.trim_start_matches("listening on ").to_owned(), tokens, Some(folder))
    }

    /// Kills it without warning, and starts another on the same database.
    pub fn crash_and_restart(mut self) -> Self {
        self.process.stop(Signal::SIGKILL);
        Self::serve_from(deskgate(&[]), self.folder.take().unwrap(), self.tokens.clone(), &[])
    }

    /// Starts another on the same database, which cannot raise its limit past `count`.
    pub fn restart_with_open_files(mut self, count: u32) -> Self {
        self.process.stop(Signal::SIGTERM);
        let mut limited = Command::new("prlimit");
        limited.arg(format!("--nofile={count}")).arg(program("deskgate").get_program());
        limited.env("DESKGATE_LOG", "error,vnc=off").stdin(Stdio::null());
        Self::serve_from(limited, self.folder.take().unwrap(), self.tokens.clone(), &[])
    }

    /// A further token of a served manager. `flags` are those of `token create`.
    pub fn token(&self, flags: &str) -> String {
        let mut command =
            deskgate(&["token", "create", "--database", &database(self.folder.as_ref().unwrap())]);
        String::from_utf8(command.args(flags.split(' ')).output().unwrap().stdout).unwrap().trim().to_owned()
    }

    /// A command against this manager, run in its folder.
    pub fn command(&self, role: &str, arguments: &[&str]) -> std::process::Output {
        let mut command = deskgate(arguments);
        command.env("DESKGATE_URL", &self.url).env("DESKGATE_TOKEN", self.tokens[role].as_str().unwrap());
        command.current_dir(self.folder()).output().unwrap()
    }

    pub fn folder(&self) -> &std::path::Path {
        self.folder.as_ref().unwrap().path()
    }

    /// The bytes of a served manager's database.
    pub fn database_bytes(&self) -> Vec<u8> {
        let files =
            std::fs::read_dir(self.folder.as_ref().unwrap()).unwrap().map(|file| file.unwrap().path());
        files
            .filter(|path| path.to_string_lossy().contains("state.sqlite"))
            .flat_map(|path| std::fs::read(path).unwrap())
            .collect()
    }
}

const ROLES: [&str; 4] = ["admin", "operator", "reviewer", "auditor"];

fn database(folder: &TempDir) -> String {
    format!("sqlite://{}?mode=rwc", folder.path().join("state.sqlite").display())
}

/// `deskgate demo --serve --json`: a freshly seeded ERP, and a manager with the stock profiles.
pub struct Demo {
    pub manager: Manager,
    pub erp: Erp,
    pub win32_server: String,
}

impl Demo {
    pub fn start() -> Self {
        let (manager, started) = Manager::of_demo("tryton");
        Self {
            manager,
            erp: serde_json::from_value(started["erp"].clone()).unwrap(),
            win32_server: started["win32_server"].as_str().unwrap().to_owned(),
        }
    }

    /// Another manager in front of the same ERP, whose one profile is named `test`.
    pub fn serve(&self, profile: &str) -> Manager {
        self.serve_with_procedure(profile, None)
    }

    pub fn serve_with_procedure(&self, profile: &str, procedure: Option<&str>) -> Manager {
        let port = self.erp.url.rsplit(':').next().unwrap();
        let profile = profile.replace("upstream_port = 8000", &format!("upstream_port = {port}"));
        serve_profile(&profile, ("erp-password", &format!("{}\r\n", self.erp.password)), procedure)
    }
}

/// `deskgate demo --app gnucash --serve --json`: a new book in PostgreSQL, and a manager with GnuCash's profile.
pub struct BooksDemo {
    pub manager: Manager,
    account: Value,
}

impl BooksDemo {
    pub fn start() -> Self {
        let (manager, started) = Manager::of_demo("gnucash");
        Self { manager, account: started["erp"].clone() }
    }

    fn setting(&self, name: &str) -> &str {
        self.account[name].as_str().unwrap()
    }

    /// A line for each row, with `|` between its columns.
    pub fn query(&self, sql: &str) -> String {
        let mut psql = Command::new("psql");
        psql.args(["-XAt", "-U", self.setting("user"), "-c", sql])
            .env("PGPASSWORD", self.setting("password"));
        let output =
            psql.arg(format!("{}/{}", self.setting("url"), self.setting("database"))).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// The connection string of the database's owner.
    pub fn owner(&self) -> &str {
        self.setting("owner")
    }

    /// Every row of every table.
    pub fn dump(&self) -> String {
        let all =
            "SELECT query_to_xml(format('SELECT t::text FROM %I t ORDER BY 1', tablename), true, true, '')
            FROM pg_tables WHERE schemaname = 'public' ORDER BY tablename";
        self.query(all)
    }

    pub fn port(&self) -> u16 {
        self.setting("url").rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn password(&self) -> &str {
        self.setting("password")
    }

    /// Another manager in front of the same book, whose one profile is named `test`.
    pub fn serve(&self, profile: &str) -> Manager {
        self.serve_with_procedure(profile, None)
    }

    pub fn serve_with_procedure(&self, profile: &str, procedure: Option<&str>) -> Manager {
        let profile = profile.replace("upstream_port = 5432", &format!("upstream_port = {}", self.port()));
        serve_profile(&profile, ("books-password", self.setting("password")), procedure)
    }
}

/// A `procedure` takes the place of the profile's stock one.
fn serve_profile(profile: &str, secret: (&str, &str), procedure: Option<&str>) -> Manager {
    let Some(procedure) = procedure else { return Manager::serve(&[("test.toml", profile), secret]) };
    let profile = profile.replace("\"stock:", "\"own-");
    Manager::serve(&[("test.toml", &profile), secret, ("own-receive", procedure), ("own-bill", procedure)])
}

/// A stock profile without the named tables and the tables below them.
pub fn stock_profile(name: &str, without: &[&str]) -> String {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join(format!("../golden-images/{name}/profiles/{name}.toml"));
    let mut is_kept = true;
    let keep = |line: &&str| {
        if line.starts_with('[') {
            is_kept = !without.iter().any(|table| line.trim_start_matches('[').starts_with(table));
        }
        is_kept
    };
    let kept: String = std::fs::read_to_string(path).unwrap().split_inclusive('\n').filter(keep).collect();
    let has_gate = ["[screen]", "[wire]", "[sql]"].iter().any(|gate| kept.contains(gate));
    if has_gate { kept } else { format!("ungated = true\n{kept}") }
}
