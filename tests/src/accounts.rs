//! A manager in front of the demo's ERP, with a pool of its accounts.

use crate::{Erp, Manager};

pub const ACCOUNTS: [&str; 3] = ["receiver", "receiver-2", "receiver-3"];

/// Serves a variant of the stock profile with a pool of accounts, in front of the ERP at `port`.
pub fn serve_with_pool(erp: &Erp, port: &str, profile: &str, files: &[(&str, &str)]) -> Manager {
    let pool =
        ACCOUNTS.map(|user| format!("{{ user = '{user}', password = {{ file = '{user}' }} }}")).join(", ");
    let log_in =
        r#"{ click = { role = "text", name = "User name" } }, { key = "ctrl+a" }, { type = "${user}" },"#;
    let connect = r#"{ click = { role = "button", name = "Connect" } },"#;
    let profile = profile
        .replace(connect, &format!("{log_in}{connect}"))
        .replace("\"receiver\"", "\"${user}\"")
        .replace(":receiver:", ":${user}:")
        .replace("upstream_port = 8000", &format!("upstream_port = {port}"));
    let profile = format!("{profile}\n[accounts]\nsecret = 'erp-password'\npool = [{pool}]\n");
    let passwords = ACCOUNTS.map(|user| user.replace("receiver", &erp.password));
    let own = ACCOUNTS.into_iter().zip(passwords.iter().map(String::as_str));
    Manager::serve(
        &own.chain([("test.toml", profile.as_str())]).chain(files.iter().copied()).collect::<Vec<_>>(),
    )
}
