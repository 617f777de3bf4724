//! The demo's ERP: a real Tryton server on loopback, with a fresh copy of a seeded database.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use deskgate_client::tls;
use deskgate_server::home::{Home, random_bytes};
use deskgate_server::stock::GOODS_RECEIPT;
use deskgate_vm::process::{Group, log_tail, run_logged};
use deskgate_vm::{create_open_folder, lock_file};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

pub const DATABASE: &str = "demo";
pub const USER: &str = "receiver";
const SCRIPTS: [&str; 4] = ["install.sh", "python.sh", "seed.py", "serve.py"];
const START_LIMIT: Duration = Duration::from_secs(120);
const NOBODY: u32 = 65534;

/// A folder with the scripts, the unpacked server and the seeded database.
pub struct Installed(PathBuf);

impl Installed {
    fn python(&self, script: &str, database_folder: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["python.sh", "root", script].map(|name| self.0.join(name))).arg(database_folder);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LANG", "C.UTF-8").current_dir("/");
        command
    }
}

pub async fn install(home: &Home) -> Result<Installed> {
    let scripts = SCRIPTS.map(|name| {
        GOODS_RECEIPT.get_file(format!("erp/{name}")).map(|file| file.contents()).unwrap_or_default()
    });
    let versions = home.path().join("demo-erp");
    create_open_folder(&versions)?;
    let _installing = lock_file(&versions.join("lock")).await?;
    let installed = Installed(versions.join(&blake3::hash(&scripts.concat()).to_hex()[..16]));
    let (folder, log) = (&installed.0, versions.join("install.log"));
    if !folder.join("seeded").exists() {
        let progress = |stage: &str| eprintln!("demo ERP: {stage}");
        progress(&format!("installing, once (log: {})", log.display()));
        let _ = fs::remove_dir_all(folder);
        create_open_folder(&folder.join("seeding"))?;
        for (name, script) in SCRIPTS.iter().zip(scripts) {
            fs::write(folder.join(name), script)?;
            fs::set_permissions(folder.join(name), Permissions::from_mode(0o644))?;
        }
        run_logged(
            Command::new("bash").args(["install.sh", "root"].map(|name| folder.join(name))),
            &log,
            progress,
        )
        .await
        .context("cannot install Tryton")?;
        progress("seeding suppliers, products and draft shipments");
        run_logged(&mut installed.python("seed.py", &folder.join("seeding")), &log, progress)
            .await
            .context("cannot seed Tryton")?;
        fs::rename(folder.join("seeding"), folder.join("seeded"))?;
    }
    Ok(installed)
}

pub struct Erp {
    pub port: u16,
    pub password: String,
    /// The server exits when its standard input closes, so it cannot outlive this process.
    process: Group,
}

impl Erp {
    pub async fn start(installed: &Installed, folder: &Path) -> Result<Self> {
        let (name, log) = (format!("{DATABASE}.sqlite"), folder.with_extension("log"));
        deskgate_server::home::create_private_folder(folder.to_owned())?;
        fs::copy(installed.0.join("seeded").join(&name), folder.join(&name))?;
        let mut command = installed.python("serve.py", folder);
        // Guests talk to it, so it must not be root.
        if nix::unistd::geteuid().is_root() {
            [folder, &folder.join(name)]
                .iter()
                .try_for_each(|path| chown(path, Some(NOBODY), Some(NOBODY)))?;
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut process =
            Group::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log)?))?;

        let password = hex::encode(random_bytes::<10>()?);
        let greet = async {
            process.0.stdin.as_mut()?.write_all(format!("{password}\n").as_bytes()).await.ok()?;
            BufReader::new(process.0.stdout.as_mut()?).lines().next_line().await.ok()??.parse().ok()
        };
        let Ok(Some(port)) = tokio::time::timeout(START_LIMIT, greet).await else {
            bail!("the demo ERP did not start; {}", log_tail(&log))
        };
        Ok(Self { port, password, process })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Asks the server itself, not the guest.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        let call = json!({"id": 1, "method": format!("model.{method}"), "params": params});
        let request = tls::http_client(&tls::trusting_nobody())?.post(format!("{}/{DATABASE}/", self.url()));
        let answer = request.basic_auth(USER, Some(&self.password)).json(&call).send().await?;
        let answer: Value = answer.error_for_status()?.json().await?;
        answer.get("result").cloned().with_context(|| format!("the ERP answered {answer}"))
    }

    pub async fn describe_shipment(&self, number: &str) -> Result<String> {
        let read = async |model: &str, domain: Value, fields: Value| {
            let found = self
                .call(&format!("{model}.search_read"), json!([domain, 0, null, null, fields, {}]))
                .await?;
            anyhow::Ok(serde_json::from_value::<Vec<Value>>(found)?)
        };
        let shipments = read(
            "stock.shipment.in",
            json!([["number", "=", number]]),
            json!(["state", "reference", "incoming_moves"]),
        )
        .await?;
        let shipment = shipments.first().with_context(|| format!("the ERP has no shipment {number}"))?;
        let moves = read(
            "stock.move",
            json!([["id", "in", shipment["incoming_moves"]]]),
            json!(["quantity", "product.name"]),
        )
        .await?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let lines = moves.iter().map(|line| {
            format!("{} × {}", line["quantity"].as_f64().unwrap_or_default(), text(&line["product."]["name"]))
        });
        Ok(format!(
            "{number} is {}, reference {}: {}",
            text(&shipment["state"]),
            text(&shipment["reference"]),
            lines.collect::<Vec<_>>().join(", ")
        ))
    }

    pub async fn stop(mut self) {
        self.process.terminate();
        let _ = self.process.0.wait().await;
    }
}
