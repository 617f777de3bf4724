//! `deskgate teach`, from a person's lesson to files that post the next document on one approval.

use std::io::{Read, Write};
use std::path::Path;
use std::process::Stdio;

use deskgate_api::*;
use deskgate_client::Client;
use deskgate_tests::*;
use serde_json::json;

struct Lesson {
    teach: Process,
    person: Client,
    id: String,
}

impl Lesson {
    /// `answers` are all that will be typed at the terminal.
    fn begin(folder: &Path, arguments: &[&str], answers: &str) -> Self {
        let mut teach = deskgate(&["teach"]);
        let (mut teach, line) =
            Process::start(teach.args(arguments).current_dir(folder).stdin(Stdio::piped()));
        teach.0.stdin.take().unwrap().write_all(answers.as_bytes()).unwrap();
        let words: Vec<_> = line.split([' ', '=']).collect();
        Self { teach, person: Client::new(words[1], words[3]).unwrap(), id: words[6].to_owned() }
    }

    async fn send(&self, action: Action) {
        assert_eq!(self.person.drive(&self.id, vec![action]).await.unwrap(), [ActionStatus::Done.into()]);
    }

    async fn find(&self, role: &str, name: &str) -> Point {
        let is_it = |element: &Element| element.role == role && element.name.starts_with(name);
        let found = async || self.person.elements(&self.id).await.ok()?.into_iter().find(is_it);
        eventually(name, found).await.bounds.centre()
    }

    async fn click(&self, role: &str, name: &str) {
        self.send(Action::click(self.find(role, name).await, 1)).await
    }

    async fn type_slowly(&self, text: &str) {
        for letter in text.chars() {
            self.send(Action::type_text(&letter.to_string())).await;
        }
    }

    /// Gives a manager that serves what was taught.
    async fn finish(mut self, folder: &Path) -> Manager {
        self.person.hand_back(&self.id, "done".into()).await.unwrap();
        let mut printed = String::new();
        self.teach.0.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
        let read = |name| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
        let [profile, procedure, password] = ["task.toml", "procedures/task.toml", "password"].map(read);
        println!("{profile}\n{procedure}");
        assert!(self.teach.0.wait().unwrap().success() && printed.contains("It works"), "{printed}");
        let profile = profile.replace("procedures/task.toml", "steps");
        Manager::serve(&[("task.toml", &profile), ("steps", &procedure), ("password", &password)])
    }
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_form_that_was_filled_in_once_is_saved_again_on_one_approval() {
    let (image, folder) = (crate::toolkits::build("swt"), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("base.toml"), format!("image = '{image}'\n[files]\nget = true"))
        .unwrap();
    let lesson = Lesson::begin(folder.path(), &[&image, "--profile", "base.toml"], "9\n3\n");
    lesson.click("text", "Customer").await;
    lesson.type_slowly("Acme Ltd\t12").await;
    lesson.click("button", "Save").await;
    let manager = lesson.finish(folder.path()).await;

    let desktop = Desktop::start_procedure(
        &manager,
        "task",
        "task",
        json!({"customer": "Bolt Works", "new_quantity": 7}),
    )
    .await;
    let approval = desktop.held_procedure().await;
    assert_eq!(desktop.try_output("order.txt").await, None);
    desktop.finish_procedure(&approval).await;
    assert_eq!(desktop.output("order.txt").await, "Bolt Works|Paper 7 4.50|Toner 2 61.00");
}

/// The person logs in too, so the profile has only the host.
async fn teach_a_bill(demo: &BooksDemo, protocol: &str, gate: &str) -> Manager {
    let folder = tempfile::tempdir().unwrap();
    let port = format!("port = 5432, protocol = '{protocol}', upstream_port = {}", demo.port());
    let base = format!(
        "image = 'gnucash'\n[egress]\nhost = 'books.test'\naddress = '127.0.0.1'\nports = [{{ {port} }}]\n{gate}"
    );
    std::fs::write(folder.path().join("base.toml"), base).unwrap();
    std::fs::write(folder.path().join("password"), demo.password()).unwrap();
    let lesson = Lesson::begin(folder.path(), &["gnucash", "--profile", "base.toml"], "y\n13\n\nB-2\n");
    for (role, name) in [("menu", "File"), ("menu item", "1 postgres://"), ("password", "")] {
        lesson.click(role, name).await;
    }
    lesson.type_slowly(&format!("{}\n", demo.password())).await;
    lesson.find("column header", "Account Name").await;
    for (role, name) in
        [("menu", "Business"), ("menu", "Vendor"), ("menu item", "New Bill..."), ("text", "Vendor")]
    {
        lesson.click(role, name).await;
    }
    lesson.type_slowly("Paper Mill\t").await;
    lesson.click("text", "Bill ID").await;
    lesson.type_slowly("B-1").await;
    lesson.click("button", "OK").await;
    lesson.find("button", "Post").await;
    lesson.type_slowly("\tToner\t\tSupplies\t3\t61\n").await;
    lesson.click("button", "Post").await;
    lesson.click("button", "OK").await;
    lesson.find("tab", "View Bill").await;
    // A destroyed VM logs out of nothing.
    demo.query("DELETE FROM gnclock");
    lesson.finish(folder.path()).await
}

async fn post_a_taught_bill(protocol: &str, gate: &str) {
    allow_long_run();
    let demo = BooksDemo::start();
    let manager = teach_a_bill(&demo, protocol, gate).await;
    demo.query("DELETE FROM gnclock");
    let booked = || {
        demo.query("SELECT num, round(1.0 * value_num / value_denom, 2) FROM splits JOIN transactions t ON t.guid = tx_guid WHERE value_num > 0 ORDER BY 1, 2")
    };
    let line = |description, price| json!({"description": description, "expense_account": "Freight", "quantity": 2, "unit_price": price});
    let values = json!({"vendor": "Nordic Fasteners", "bill_id": "B-3", "lines": [line("Van", "40"), line("Ferry", "7.25")]});
    let desktop = Desktop::start_procedure(&manager, "task", "task", values).await;
    let approval = desktop.held_procedure().await;
    assert_eq!(booked(), "B-1|183.00");
    desktop.finish_procedure(&approval).await;
    assert_eq!((booked().as_str(), desktop.approvals(None).await.len()), ("B-1|183.00\nB-3|94.50", 1));
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_bill_and_its_login_are_taught_behind_the_database_gate() {
    post_a_taught_bill("postgres", "[sql]").await
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_bill_and_its_login_are_taught_behind_the_screen_gate() {
    post_a_taught_bill("tcp", "[screen]").await
}
