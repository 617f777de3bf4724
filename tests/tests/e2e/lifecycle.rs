//! What a guest keeps, and how it ends. `tests/faults` kills things at random.

use deskgate_api::*;
use deskgate_tests::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::OFFLINE;

async fn is_gone(session: &str) {
    eventually("the VM to go", async || {
        (qemu_of(session).is_none() && !overlay_exists(session)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn each_session_is_a_fresh_machine_that_is_gone_afterwards() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let random = "head -c16 /dev/urandom | od -An -tx1";
    let first = Desktop::start(&manager, "test").await;
    let first_random = first.shell(random).await;
    assert_eq!(first.shell("echo kept > ~/left-behind; sync; cat ~/left-behind").await, "kept");
    let owner = std::os::unix::fs::MetadataExt::uid(&std::fs::metadata(qemu_of(&first.id).unwrap()).unwrap());
    assert!(owner != 0 && overlay_exists(&first.id));
    first.end().await;
    eventually("the VM to go", async || {
        (qemu_of(&first.id).is_none() && !overlay_exists(&first.id)).then_some(())
    })
    .await;
    assert_eq!(refusal(first.agent.screenshot(&first.id).await), 409);

    let second = Desktop::start(&manager, "test").await;
    assert_ne!(second.shell(random).await, first_random);
    assert!(second.shell("cat ~/left-behind").await.contains("No such file"));
    // Neither leaves the desktop, or the commands below would go unanswered.
    second
        .run(vec![Action::key("ctrl+alt+F2"), Action::key("ctrl+alt+Backspace"), Action::key("ctrl+u")])
        .await;
    let earliest = Timestamp::now().as_second() - 5;
    let guest_time: i64 = second.shell("date +%s").await.parse().unwrap();
    assert!((earliest..=Timestamp::now().as_second() + 5).contains(&guest_time));
    assert_eq!(
        second.shell("id -un; find /usr -perm /6000 -type f; ps -e 2>/dev/null | grep getty").await,
        "desktop"
    );
}

#[tokio::test]
async fn a_caller_who_hangs_up_leaves_no_vm() {
    let manager =
        Manager::serve(&[("test.toml", "image = 'workbench'\nsetup = [{ wait_for = { name = 'never' } }]")]);
    let new = NewSession { profile: "test".into(), ..Default::default() };
    let booted = eventually("the VM", async || {
        manager.auditor.sessions().await.unwrap().pop().filter(|session| qemu_of(&session.id).is_some())
    });
    let session = tokio::select! {
        session = booted => session,
        started = manager.operator.start_session(&new) => panic!("{started:?}"),
    };
    eventually("the VM to go", async || {
        (qemu_of(&session.id).is_none() && !overlay_exists(&session.id)).then_some(())
    })
    .await;
    let reason =
        eventually("the end", async || manager.auditor.session(&session.id).await.unwrap().end_reason).await;
    assert!(reason.contains("hung up"), "{reason}");
}

#[tokio::test]
async fn a_vm_dies_with_its_manager_and_a_restart_closes_its_books() {
    let mut manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    let review = ActionBatch { actions: vec![Action::key("a")], review: true, ..Default::default() };
    let held = desktop.agent.act_batch(&desktop.id, &review).await.unwrap().remove(0).approval.unwrap();
    let sockets = sockets_of(&desktop.id);
    manager.process.stop(Signal::SIGKILL);
    eventually("the VM to go", async || qemu_of(&desktop.id).is_none().then_some(())).await;

    let manager = manager.crash_and_restart();
    assert!(!overlay_exists(&desktop.id));
    eventually("its sockets to go", async || (!sockets.exists()).then_some(())).await;
    assert_eq!(manager.auditor.session(&desktop.id).await.unwrap().state, SessionState::Ended);
    assert_eq!(manager.auditor.approval(&held).await.unwrap().state, ApprovalState::Expired);
    assert!(desktop.verified().contains("interrupted"), "{}", desktop.verified());
}

#[tokio::test]
async fn the_death_of_qemu_or_of_libvirt_ends_its_sessions_and_no_others() {
    let (manager, neighbour) =
        (Manager::serve(&[("test.toml", OFFLINE)]), Manager::serve(&[("test.toml", OFFLINE)]));
    let (first, second, other) = tokio::join!(
        Desktop::start(&manager, "test"),
        Desktop::start(&manager, "test"),
        Desktop::start(&neighbour, "test")
    );
    let supervisor = child_of(Pid::from_raw(manager.process.0.id() as i32), "supervise");
    for (victim, desktop) in
        [(id_of(&qemu_of(&first.id).unwrap()), &first), (child_of(supervisor, "--timeout"), &second)]
    {
        desktop.run(vec![Action::key("a")]).await;
        kill(victim, Signal::SIGKILL).unwrap();
        assert_eq!(desktop.end_reason().await, "the VM stopped");
        is_gone(&desktop.id).await;
        assert!(desktop.verified().starts_with("whole"));
    }
    assert_eq!(Desktop::start(&manager, "test").await.shell("echo new").await, "new");
    assert_eq!(other.shell("echo untouched").await, "untouched");
}

#[tokio::test]
async fn sigterm_takes_no_new_session_and_lets_the_others_finish() {
    let mut manager =
        Manager::serve_with(&[("test.toml", OFFLINE)], &["--drain-seconds", "600", "--max-sessions", "1"]);
    let desktop = Desktop::start(&manager, "test").await;
    kill(Pid::from_raw(manager.process.0.id() as i32), Signal::SIGTERM).unwrap();
    let new = NewSession { profile: "test".into(), ..Default::default() };
    let is_refused = async || {
        manager.operator.start_session(&new).await.unwrap_err().to_string().contains("stopping").then_some(())
    };
    eventually("the drain", is_refused).await;
    assert_eq!(desktop.shell("echo still here").await, "still here");

    // A second signal ends the wait, but not a batch that has begun.
    let batch = vec![Action::HoldKey { keys: "shift".into(), seconds: 2.0 }, Action::key("a")];
    let is_hold =
        |event: &EventKind| matches!(event, EventKind::Action { action: Action::HoldKey { .. }, .. });
    let signal = async {
        eventually("the batch", async || desktop.events().await.iter().any(is_hold).then_some(())).await;
        kill(Pid::from_raw(manager.process.0.id() as i32), Signal::SIGTERM).unwrap();
    };
    tokio::join!(desktop.run(batch), signal);
    assert!(manager.process.0.wait().unwrap().success() && desktop.verified().starts_with("whole"));
    assert!(qemu_of(&desktop.id).is_none() && !overlay_exists(&desktop.id));
}

#[tokio::test]
#[ignore = "boots three templates; run by make test-full"]
async fn a_changed_image_is_refused_a_changed_template_is_remade_and_an_old_build_goes() {
    let name = "test-workbench-sealed";
    let folder = deskgate_recordings::installation_home().unwrap().join("images").join(name);
    let _ = std::fs::remove_dir_all(&folder);
    build_workbench_as(name, "");
    let manager = Manager::serve(&[("test.toml", &OFFLINE.replace("workbench", name))]);
    let first = folder.join("current").canonicalize().unwrap();
    let mut parts = std::fs::read_dir(&first).unwrap().map(|entry| entry.unwrap().path().join("memory"));
    let memory = parts.find(|memory| memory.exists()).unwrap();
    let hash =
        || blake3::Hasher::new().update_reader(std::fs::File::open(&memory).unwrap()).unwrap().finalize();

    let (saved, desktop) = (hash(), Desktop::start(&manager, "test").await);
    desktop.shell("head -c99M /dev/urandom >/dev/shm/a").await;
    desktop.end().await;
    assert_eq!(hash(), saved, "a clone cannot write to its template");
    std::fs::File::options().write(true).open(&memory).unwrap().set_len(0).unwrap();
    let desktop = Desktop::start(&manager, "test").await;

    // A file of its own, since the others are the workbench's too.
    let changed = [std::fs::read(first.join("initrd")).unwrap(), vec![0]].concat();
    std::fs::remove_file(first.join("initrd"))
        .and_then(|()| std::fs::write(first.join("initrd"), changed))
        .unwrap();
    let refused =
        manager.operator.start_session(&NewSession { profile: "test".into(), ..Default::default() }).await;
    assert!(refused.unwrap_err().to_string().contains("has changed since it was sealed"));

    build_workbench_as(name, "known_noise = ['dns time.test']");
    let newer = Desktop::start(&manager, "test").await;
    newer.shell("curl time.test").await;
    newer.end().await;
    assert!(
        newer.events().await.iter().any(|event| matches!(event, EventKind::EgressDenied { noise: true, .. }))
    );
    assert_eq!(newer.alerts().await, [""; 0]);
    assert!(first.exists(), "a session still uses it");
    desktop.end().await;
    eventually("the old build to go", async || (!first.exists()).then_some(())).await;
}

#[tokio::test]
async fn warm_clones_are_used_once_with_their_own_clock_and_randomness_and_give_way_to_a_session() {
    let profiles =
        [("warm.toml", &*format!("{}warm.clones = 2", crate::OFFLINE)), ("cold.toml", crate::OFFLINE)];
    let manager = Manager::serve_with(&profiles, &["--max-sessions", "2"]);
    let warm = async || manager.operator.profiles().await.unwrap()[1].warm;
    eventually("a full pool", async || (warm().await == 2).then_some(())).await;
    let (first, second) = (Desktop::start(&manager, "warm").await, Desktop::start(&manager, "warm").await);
    assert_eq!(warm().await, 0);
    let (script, before) =
        ("date +%s; head -c 16 /dev/urandom | md5sum", deskgate_api::Timestamp::now().as_second());
    let [first_said, second_said] = [first.shell(script).await, second.shell(script).await];
    assert!(first_said[..10].parse::<i64>().unwrap() >= before - 1 && first_said[10..] != second_said[10..]);

    first.end().await;
    eventually("the refill", async || (warm().await == 1 && qemu_of(&first.id).is_none()).then_some(()))
        .await;
    Desktop::start(&manager, "cold").await;
    assert_eq!(warm().await, 0);
}
