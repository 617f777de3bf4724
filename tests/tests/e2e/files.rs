//! Files into and out of the guest.

use deskgate_api::*;
use deskgate_tests::*;

use crate::OFFLINE;

#[tokio::test]
async fn files_are_copied_capped_and_hashed_and_stay_in_their_folders() {
    let manager = Manager::serve(&[
        ("test.toml", &format!("{OFFLINE}limits = {{ file_mib = 1, inputs_mib = 2 }}")),
        ("shut.toml", "image = 'workbench'"),
    ]);
    let desktop = Desktop::start(&manager, "test").await;
    let (agent, id) = (&desktop.agent, &desktop.id);
    let content: Vec<u8> = (0..1u32 << 20).map(|index| (index % 251) as u8).collect();
    agent.put_file(id, "z", b"old".into()).await.unwrap();
    agent.put_file(id, "it's $HOME ü.bin", content.clone()).await.unwrap();
    let last = agent.put_file(id, "z", b"new".into()).await.unwrap();
    let listing = format!("{}  it's $HOME ü.bin\n{}  z\n", blake3::hash(&content), blake3::hash(b"new"));
    assert_eq!(last.inputs_blake3, Some(blake3::hash(listing.as_bytes()).to_string()));
    assert_eq!(Some(agent.files(id).await.unwrap().inputs_blake3), last.inputs_blake3);
    assert!(desktop.events().await.contains(&EventKind::FilePut(last)));
    assert_eq!(refusal(agent.put_file(id, "more", content.clone()).await), 413);

    let script = "cd ~/outbox; cp ~/inbox/it*bin back; ln -s /etc/shadow link; mkfifo pipe; head -c2M /dev/zero >large";
    desktop.shell(script).await;
    assert!(agent.get_file(id, "back").await.unwrap() == content);
    let listed: Vec<_> = agent.files(id).await.unwrap().results.into_iter().map(|file| file.name).collect();
    assert_eq!(listed[..listed.len() - 1], ["back", "large"]);
    for (name, status) in [("link", 404), ("pipe", 502), ("large", 413), ("../.bashrc", 422), ("..", 422)] {
        assert_eq!(refusal(agent.get_file(id, name).await), status, "{name}");
    }
    assert_eq!(refusal(agent.put_file(id, "../.bashrc", vec![]).await), 422);
    desktop.run(vec![Action::type_text("mv outbox old; ln -s /etc outbox\n")]).await;
    assert_eq!(refusal(agent.get_file(id, "passwd").await), 502);

    let shut = Desktop::start(&manager, "shut").await;
    assert_eq!(
        [
            refusal(shut.agent.put_file(&shut.id, "a", vec![]).await),
            refusal(shut.agent.get_file(&shut.id, "a").await)
        ],
        [403; 2]
    );
}

#[tokio::test]
async fn a_result_leaves_only_as_a_reviewer_saw_it() {
    let manager = Manager::serve(&[("test.toml", "image = 'workbench'\nfiles = { get = 'hold' }")]);
    let desktop = Desktop::start(&manager, "test").await;
    let (agent, id) = (&desktop.agent, &desktop.id);
    let write_and_ask = async |text: &str| {
        desktop.run(vec![Action::type_text(&format!("printf {text} >/tmp/r; mv /tmp/r outbox\n"))]).await;
        let ask = async || Some(agent.get_file(id, "r").await.err()?.approval()?.to_owned());
        desktop.approval(&eventually("the file to be held", ask).await).await
    };

    let first = write_and_ask("salaries").await;
    assert_eq!(agent.get_file(id, "r").await.unwrap_err().approval(), Some(first.id.as_str()));
    assert_eq!(manager.reviewer.approval_file(&first.id).await.unwrap(), b"salaries");
    for other in [agent, &manager.operator, &manager.auditor] {
        assert_eq!(refusal(other.approval_file(&first.id).await), 403);
    }
    desktop.approve(&first).await;
    assert_eq!(agent.get_file(id, "r").await.unwrap(), b"salaries");

    desktop.reject(&write_and_ask("changed").await).await;
    assert!(agent.get_file(id, "r").await.unwrap_err().to_string().contains("rejected: the count is wrong"));
    let fetched: Vec<_> = desktop
        .events()
        .await
        .into_iter()
        .filter(|event| matches!(event, EventKind::FileFetched(_)))
        .collect();
    assert_eq!(fetched, [EventKind::FileFetched(first.evidence.file.unwrap())]);
}
