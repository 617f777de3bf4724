//! `deskgate image`, and the machines that Windows would run on, with Linux standing in.

use std::path::Path;
use std::process::Command;

use deskgate_api::*;
use deskgate_client::Client;
use deskgate_tests::*;

use crate::OFFLINE;

/// What it printed, as an error if it failed.
fn image(folder: &Path, arguments: &str) -> Result<String, String> {
    let output = deskgate(&["image"]).args(arguments.split(' ')).current_dir(folder).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

fn qemu_img(folder: &Path, arguments: &str) {
    assert!(
        Command::new("qemu-img")
            .args(arguments.split(' '))
            .current_dir(folder)
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn four_formats_are_imported_and_a_disk_that_names_another_file_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut disk) = (folder.path(), vec![7; 1 << 20]);
    std::fs::write(folder.join("blank"), &disk).unwrap();
    disk[510..512].copy_from_slice(&[0x55, 0xaa]);
    std::fs::write(folder.join("source"), &disk).unwrap();
    for format in ["qcow2", "vmdk", "vhdx", "raw", "vdi"] {
        qemu_img(folder, &format!("convert -O {format} source my,{format}"));
    }
    for format in ["qcow2", "vmdk", "vhdx", "raw"] {
        image(folder, &format!("import test-import my,{format}")).unwrap();
        qemu_img(folder, &format!("compare source {}", disk_of("test-import").display()));
    }
    qemu_img(folder, "create -f qcow2 -b source -F raw snapshot");
    let listed = || {
        image(folder, "list")
            .unwrap()
            .lines()
            .find(|line| line.starts_with("test-import "))
            .map(str::to_owned)
    };
    let before = listed().unwrap();
    for (arguments, cause) in [
        ("import test-import snapshot", "is a snapshot"),
        ("import test-import my,vdi", "not one of"),
        ("import test-import blank", "no partition table"),
        ("import test-import missing", "cannot read"),
        ("import ../up source", "name"),
    ] {
        let error = image(folder, arguments).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(listed(), Some(before));
    assert!(image(folder, "upgrade test-import").unwrap_err().contains("has no helper"));

    // Only the helper can say which version it is, and this disk has not been booted.
    let manifest = std::fs::read_to_string(format!("{WORKBENCH_FOLDER}/image.toml")).unwrap();
    std::fs::write(folder.join("image.toml"), manifest + "machine.boot = 'bios'").unwrap();
    image(folder, "import test-import source --from .").unwrap();
    assert!(listed().unwrap().contains("helper ?"));
    image(folder, "remove test-import").unwrap();
    assert_eq!(listed(), None);
}

#[test]
fn a_scaffold_has_a_valid_profile_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for kind in ["debian", "wine", "windows"] {
        image(folder.path(), &format!("new my-{kind} --kind {kind}")).unwrap();
        let profile = folder.path().join(format!("my-{kind}/profiles/my-{kind}.toml"));
        assert!(deskgate(&["profile", "check"]).arg(profile).output().unwrap().status.success());
    }
    assert!(image(folder.path(), "new my-wine").unwrap_err().contains("already"));
}

#[test]
#[ignore = "run by make test-full"]
fn a_slip_in_a_script_is_named_by_its_line_and_no_package_is_installed_again() {
    let folder = tempfile::tempdir().unwrap();
    image(folder.path(), "new test-slips").unwrap();
    let source = folder.path().join("test-slips");
    for (script, said) in [
        ("\u{feff}true\r\nif true; then\r\ndone\r\n", "provision.sh: line 3: syntax error"),
        ("true\ncp /nothing /opt\ntrue\n", "provision.sh, line 2: cp /nothing /opt failed"),
        ("true\n", "application, line 2: the image has no program your-application"),
    ] {
        std::fs::write(source.join("provision.sh"), script).unwrap();
        let error = image(&source, "build test-slips --from .").unwrap_err();
        assert!(error.contains(said), "{error}");
        assert!(script != "true\n" || !error.contains("installing remaining packages"), "{error}");
    }
}

/// Gives two clones, once each has taken input.
async fn clones_of(name: &str, machine: &str) -> (Manager, [Desktop; 2]) {
    build_workbench_as(name, &format!("machine = {{ kind = 'windows', {machine} }}"));
    let manager = Manager::serve(&[("test.toml", &OFFLINE.replace("workbench", name))]);
    let clones = [Desktop::start(&manager, "test").await, Desktop::start(&manager, "test").await];
    for clone in &clones {
        assert_eq!(clone.received(vec![Action::type_text("Größe: 96 €\n")]).await, "Größe: 96 €");
        clone.run(vec![Action::click(Point { x: 700, y: 500 }, 1)]).await;
    }
    (manager, clones)
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn clones_of_a_secure_boot_machine_have_a_tpm_local_time_and_their_own_nvram_and_generation() {
    let machine = "boot = 'secure-boot', tpm = true, time_zone = 'Asia/Tokyo'";
    let (_manager, clones) = clones_of("test-secure-boot", machine).await;
    let arguments = clones
        .each_ref()
        .map(|clone| std::fs::read_to_string(qemu_of(&clone.id).unwrap().join("cmdline")).unwrap());
    for own in ["vmgenid", "nvram"] {
        let [first, second] =
            arguments.each_ref().map(|all| all.split('\0').find(|one| one.contains(own)).expect(own));
        assert_ne!(first, second);
    }
    assert!(
        arguments[0].contains("hv-relaxed=on") && arguments[0].contains("hv-time=on"),
        "{}",
        arguments[0]
    );
    let script = "cat /sys/class/tpm/tpm0/tpm_version_major; ls -d /sys/firmware/efi
        echo $(( ($(cat /sys/class/rtc/rtc0/since_epoch) - $(date +%s) + 1800) / 3600 ))";
    assert_eq!(clones[1].shell(script).await, "2\n/sys/firmware/efi\n9");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_machine_with_emulated_devices_needs_no_virtio_driver() {
    for boot in ["bios", "uefi"] {
        let (_manager, clones) =
            clones_of(&format!("test-{boot}"), &format!("boot = '{boot}', devices = 'emulated'")).await;
        let script = "grep -lx 0x1af4 /sys/bus/pci/devices/*/vendor; ls /sys/block | grep da";
        assert_eq!(clones[0].shell(script).await, "sda");
    }
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn an_edit_by_hand_becomes_a_version_that_passes_the_check_and_serves_sessions() {
    let folder = tempfile::tempdir().unwrap();
    let _ = image(folder.path(), "remove test-edited");
    std::fs::write(folder.path().join("licence"), "by hand").unwrap();
    let mut edit = deskgate(&["image", "edit", "workbench", "--as", "test-edited", "--afresh", "--files"]);
    let (mut process, line) = Process::start(edit.arg(folder.path()));
    let words: Vec<_> = line.split([' ', '=']).collect();
    let (person, id) = (Client::new(words[1], words[3]).unwrap(), words[6]);
    let new = NewSession { profile: "maintenance".into(), ..NewSession::default() };
    assert_eq!(
        [refusal(person.start_session(&new).await), refusal(person.act(id, vec![Action::key("a")]).await)],
        [403; 2]
    );
    eventually("the terminal", async || {
        std::fs::write(folder.path().join("screen.png"), person.screenshot(id).await.ok()?).unwrap();
        let read = Command::new("tesseract").args(["screen.png", "-"]).current_dir(&folder).output().unwrap();
        crate::contains(&read.stdout, "You are root").then_some(())
    })
    .await;
    let work =
        "cp /media/licence /opt; sed -i '1a getent hosts updates.test' /etc/deskgate/application; exit\n";
    let _ = person.drive(id, vec![Action::type_text(work)]).await;
    assert!(eventually("the seal", async || process.0.try_wait().unwrap()).await.success());

    let report = image(folder.path(), "check test-edited --watch 0").unwrap();
    for part in [
        "ok       boots",
        "ok       has a helper: version",
        "ok       clones",
        "ok       takes input",
        "window \"Terminal\"",
        "dns updates.test",
    ] {
        assert!(report.contains(part), "{part} is not in {report}");
    }
    assert!(image(folder.path(), &format!("build test-edited --from {WORKBENCH_FOLDER}")).is_err());
    let manager =
        Manager::serve(&[("new.toml", &OFFLINE.replace("workbench", "test-edited")), ("old.toml", OFFLINE)]);
    for (profile, expected) in [("new", "desktop\nby hand"), ("old", "desktop")] {
        assert_eq!(
            Desktop::start(&manager, profile).await.shell("whoami; cat /opt/*  2>/dev/null").await,
            expected
        );
    }
}
