//! A home as the first release (dc4600d) left it: its database, ledger, recordings, images and backups.
//!
//! The books are those of `company/backup-of-schema-6.tar.gz`, whose files have a home's layout. Each
//! session's business key says what it is: `approved` has ended, `deleted` has lost its recording, and
//! `held` waits for a reviewer. The images' records are in `old-home`; their disks are made here.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use deskgate_api::*;
use deskgate_client::Client;
use deskgate_helper_protocol::VERSION as HELPER_VERSION;
use deskgate_tests::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::OFFLINE;

const TESTS: &str = env!("CARGO_MANIFEST_DIR");
/// The name of the one version of each image.
const VERSION_FOLDER: &str = "0123456789abcdef";
/// The files of an image that boots by kernel or by BIOS.
const IMAGE_FILES: [&str; 3] = ["disk.qcow2", "vmlinuz", "initrd"];

/// What it printed, as an error if it failed.
fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

fn run_in(folder: &Path, program: &str, arguments: &str) {
    output_of(Command::new(program).args(arguments.split(' ')).current_dir(folder)).unwrap();
}

fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn hash_of(path: &Path) -> blake3::Hash {
    blake3::Hasher::new().update_reader(fs::File::open(path).unwrap()).unwrap().finalize()
}

fn open_to_qemu(folder: &Path) {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Writes the old record `fixture` beside an image's files, with their digest as the first release computed it.
fn write_record(folder: &Path, fixture: &str, change: impl FnOnce(&mut Value)) {
    let mut digest = blake3::Hasher::new();
    for name in IMAGE_FILES {
        digest.update(name.as_bytes()).update(b"\0");
        if folder.join(name).exists() {
            digest.update(hash_of(&folder.join(name)).as_bytes());
        }
    }
    let mut record = read_json(format!("{TESTS}/old-home/{fixture}.json"));
    record["digest"] = digest.finalize().to_string().into();
    change(&mut record);
    fs::write(folder.join("image.json"), record.to_string()).unwrap();
}

fn make_empty_disk(folder: &Path) {
    run_in(folder, "qemu-img", "create -f qcow2 disk.qcow2 1M");
}

fn borrow_workbench_files(folder: &Path) {
    for name in IMAGE_FILES {
        symlink(disk_of("workbench").with_file_name(name).canonicalize().unwrap(), folder.join(name))
            .unwrap();
    }
}

struct Home(TempDir);

impl Home {
    fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        open_to_qemu(folder.path());
        Self(folder)
    }

    fn with_old_books() -> Self {
        let home = Self::empty();
        let archive = format!("{TESTS}/company/backup-of-schema-6.tar.gz");
        output_of(Command::new("tar").arg("-xzf").arg(archive).current_dir(&home.0)).unwrap();
        open_to_qemu(&home.path("images"));
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Gives the folder for its files.
    fn add_image(&self, name: &str) -> PathBuf {
        let folder = self.path(&format!("images/{name}/{VERSION_FOLDER}"));
        fs::create_dir_all(&folder).unwrap();
        symlink(VERSION_FOLDER, folder.with_file_name("current")).unwrap();
        fs::write(folder.with_file_name("lock"), "").unwrap();
        folder
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = deskgate(&[]);
        command.args(arguments.split(' ')).env("DESKGATE_HOME", self.0.path()).current_dir(&self.0);
        command
    }

    fn run(&self, arguments: &str) -> Result<String, String> {
        output_of(&mut self.command(arguments))
    }

    /// The line of `image list` for this image.
    fn listed(&self, image: &str) -> String {
        let list = self.run("image list").unwrap();
        list.lines().find(|line| line.starts_with(&format!("{image} "))).expect(&list).to_owned()
    }

    /// A manager whose profile `test` has this image, and an admin's client.
    fn serve(&self, image: &str) -> (Process, Client) {
        fs::create_dir_all(self.path("profiles")).unwrap();
        fs::write(self.path("profiles/test.toml"), OFFLINE.replace("workbench", image)).unwrap();
        let token = self.command("token create --role admin --principal today").output().unwrap().stdout;
        let (process, line) = Process::start(&mut self.command("serve --listen 127.0.0.1:0"));
        let url = line.trim_start_matches("listening on ");
        (process, Client::new(url, String::from_utf8(token).unwrap().trim()).unwrap())
    }
}

fn new_session(key: &str) -> NewSession {
    NewSession { profile: "test".into(), key: Some(key.into()), ..NewSession::default() }
}

async fn start(admin: &Client, key: &str) -> Desktop {
    let StartedSession { session, agent_token } = admin.start_session(&new_session(key)).await.unwrap();
    let (agent, operator, reviewer) = (admin.with_token(&agent_token), admin.clone(), admin.clone());
    Desktop { id: session.id, agent, agent_token, operator, reviewer }
}

async fn assert_old_books_are_served(admin: &Client) {
    let sessions = admin.sessions().await.unwrap();
    assert!(sessions.iter().all(|session| session.state == SessionState::Ended), "{sessions:?}");
    let [approved, deleted, held] = ["approved", "deleted", "held"]
        .map(|key| &sessions.iter().find(|session| session.key.as_deref() == Some(key)).expect(key).id);

    let approvals = admin.approvals(None).await.unwrap();
    let approval_of = |id: &String| approvals.iter().find(|approval| approval.session == *id).unwrap();
    assert_eq!(approval_of(approved).state, ApprovalState::Approved);
    assert_eq!(approval_of(held).state, ApprovalState::Expired);
    let picture = admin.approval_screenshot(&approval_of(approved).id, Moment::Before).await.unwrap();
    assert_eq!(image::load_from_memory(&picture).unwrap().width(), 1280);

    assert!(admin.document(approved).await.unwrap().starts_with(b"%PDF"));
    let events = admin.events(approved).await.unwrap();
    assert!(events.iter().any(|event| matches!(event.kind, EventKind::SessionReady)));
    assert!(admin.recording(deleted).await.unwrap_err().to_string().contains("deleted"));
    assert_eq!(refusal(admin.start_session(&new_session("approved")).await), 409);
}

#[tokio::test]
async fn an_old_home_serves_its_books_runs_its_image_and_goes_on_with_its_ledger() {
    let home = Home::with_old_books();
    fs::remove_file(home.path("backup.json")).unwrap();
    let folder = home.add_image("workbench");
    borrow_workbench_files(&folder);
    write_record(&folder, "built-image", |_| ());
    assert!(home.listed("workbench").contains("helper 4"));
    assert!(home.run("ledger verify").unwrap().contains("1 whole, 0 interrupted, 1 still open"));
    for version in ["v1", "v2"] {
        let sample = Path::new(TESTS).join("../recordings/samples").join(version);
        fs::copy(sample.with_extension("pub"), home.path(&format!("keys/{version}.pub"))).unwrap();
        output_of(home.command("verify").arg(sample.with_extension("dgrec"))).unwrap();
    }

    let (manager, admin) = home.serve("workbench");
    assert_old_books_are_served(&admin).await;
    let desktop = start(&admin, "new").await;
    assert_eq!(desktop.shell("whoami").await, "desktop");
    desktop.end().await;
    drop(manager);

    assert!(home.run("ledger verify").unwrap().contains("2 whole, 1 interrupted, 0 still open"));
    // The borrowed disk holds today's helper, whose word replaces the record's.
    assert!(home.listed("workbench").contains(&format!("helper {HELPER_VERSION}")));
}

#[tokio::test]
async fn an_old_backup_is_restored_with_its_books_and_its_imported_image() {
    let (backup, home) = (Home::with_old_books(), Home::empty());
    let folder = backup.path("images/imported");
    fs::create_dir(&folder).unwrap();
    make_empty_disk(&folder);
    write_record(&folder, "imported-image", |_| ());
    let mut index = read_json(backup.path("backup.json"));
    for name in ["disk.qcow2", "image.json"] {
        index[format!("images/imported/{name}")] = hash_of(&folder.join(name)).to_string().into();
    }
    fs::write(backup.path("backup.json"), index.to_string()).unwrap();

    output_of(home.command("restore").arg(backup.0.path())).unwrap();
    let (listed, record) = (home.listed("imported"), read_json(folder.join("image.json")));
    assert!(listed.contains("helper 4") && listed.ends_with(record["digest"].as_str().unwrap()), "{listed}");
    let (manager, admin) = home.serve("imported");
    assert_old_books_are_served(&admin).await;
    drop(manager);
    assert!(home.run("ledger verify").unwrap().contains("1 whole, 1 interrupted, 0 still open"));
}

#[tokio::test]
async fn an_image_with_a_helper_from_before_the_first_release_is_refused_with_the_cure() {
    let home = Home::empty();
    for (name, fixture, version, cure) in [
        ("first", "built-image", 1, "build"),
        ("second", "built-image", 2, "build"),
        ("third", "imported-image", 3, "upgrade"),
    ] {
        let folder = home.add_image(name);
        make_empty_disk(&folder);
        write_record(&folder, fixture, |record| match version {
            1 => _ = record.as_object_mut().unwrap().remove("helper_version"),
            _ => record["helper_version"] = json!(version),
        });
        let (_manager, admin) = home.serve(name);
        let refused = admin.start_session(&new_session(name)).await.unwrap_err().to_string();
        for error in [refused, home.run(&format!("image check {name}")).unwrap_err()] {
            assert!(error.contains(&format!("has helper {version}")), "{error}");
            assert!(error.contains(&format!("run `deskgate image {cure} {name}`")), "{error}");
        }
    }
    assert!(home.run("image upgrade first").unwrap_err().contains("run `deskgate image build first`"));
}

/// The workbench with a file that its user has added, and a helper that answers nothing.
fn make_disk_with_old_helper(folder: &Path) {
    borrow_workbench_files(folder);
    run_in(folder, "qemu-img", "convert -O raw disk.qcow2 disk.raw");
    fs::write(folder.join("licence"), "by hand").unwrap();
    fs::write(folder.join("helper"), "#!/bin/sh\nsleep infinity\n").unwrap();
    let changes = "cd /opt\nwrite licence licence\ncd /usr/lib/deskgate\nrm helper\nwrite helper helper\n";
    fs::write(folder.join("changes"), changes).unwrap();
    run_in(folder, "/sbin/debugfs", "-w -f changes disk.raw");
    fs::remove_file(folder.join("disk.qcow2")).unwrap();
    run_in(folder, "qemu-img", "convert -O qcow2 disk.raw disk.qcow2");
}

#[tokio::test]
#[ignore = "two boots; run by make test-full"]
async fn an_upgrade_replaces_the_helper_and_keeps_what_the_user_installed() {
    let home = Home::empty();
    let folder = home.add_image("edited");
    make_disk_with_old_helper(&folder);
    write_record(&folder, "built-image", |record| {
        (record["helper_version"], record["is_handmade"]) = (json!(3), json!(true));
    });
    let before = home.listed("edited");
    fs::create_dir(folder.join("edit")).unwrap();
    make_empty_disk(&folder.join("edit"));
    assert!(home.run("image upgrade edited").unwrap_err().contains("is not sealed"));
    assert_eq!(home.listed("edited"), before);

    home.run("image upgrade edited --afresh").unwrap();
    let after = home.listed("edited");
    assert!(after.contains(&format!("helper {HELPER_VERSION}")) && !folder.exists(), "{after}");
    assert!(home.run("ledger list").unwrap().contains("edited"));
    assert!(home.run("image upgrade edited").unwrap().contains("up to date"));
    assert_eq!(home.listed("edited"), after);
    let rebuilt = output_of(home.command("image build edited --from").arg(WORKBENCH_FOLDER));
    assert!(rebuilt.unwrap_err().contains("a build would lose that"));

    let (_manager, admin) = home.serve("edited");
    assert_eq!(start(&admin, "new").await.shell("cat /opt/licence").await, "by hand");
}
