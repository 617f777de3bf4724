mod access;
mod applications;
mod audit;
mod command_line;
mod console;
mod console_alone;
mod console_queue;
mod database;
mod decisions;
mod egress;
mod evidence;
mod faint_text;
mod files;
mod gnucash;
mod goods_receipt;
mod images;
mod input;
mod lifecycle;
mod limits;
mod load;
mod old_home;
mod people_first;
mod postings;
mod procedures;
mod queue;
mod queue_soak;
mod raw_ways;
mod remote_commands;
mod screen_ways;
mod screens;
mod secrets;
mod standby;
mod takeover;
mod teach;
mod tls;
mod toolkits;
mod unclear_answers;
mod what_is_posted;
mod working_day;

use deskgate_api::Approval;

/// The workbench, with no host and with files allowed.
const OFFLINE: &str = "image = 'workbench'\nfiles = { put = true, get = true }\n";

/// A profile's lines for `echo.test`, whose port 7 is this listener's.
fn egress_to(host: &tokio::net::TcpListener, protocol: &str) -> String {
    let port =
        format!("port = 7, protocol = '{protocol}', upstream_port = {}", host.local_addr().unwrap().port());
    format!(
        "ungated = true\negress = {{ host = 'echo.test', address = '127.0.0.1', ports = [{{ {port} }}] }}\n"
    )
}

/// As `label: before → after`.
fn changes(approval: &Approval) -> Vec<String> {
    let changed = approval.evidence.fields.iter().filter(|field| field.is_changed());
    changed
        .map(|field| {
            format!(
                "{}: {} → {}",
                field.label,
                field.before.as_deref().unwrap_or("-"),
                field.after.as_deref().unwrap_or("-")
            )
        })
        .collect()
}

fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

/// A shell command that calls the ERP from the guest, and prints the answer and its status.
fn curl(erp: &deskgate_tests::Erp, method: &str, params: serde_json::Value) -> String {
    let body =
        serde_json::json!({"id": 1, "method": format!("model.stock.shipment.in.{method}"), "params": params});
    format!(
        "curl -sS -w ' %{{http_code}}' -u {}:{} -H Content-Type:application/json -d '{body}' http://erp.test:8000/demo/",
        erp.user, erp.password
    )
}

/// The value under this label, in a changed field if there is one.
fn shown(approval: &Approval, label: &str) -> String {
    let fields = &approval.evidence.fields;
    let named = fields.iter().filter(|field| field.label == label && field.after.is_some());
    let field = named.min_by_key(|field| !field.is_changed());
    field.and_then(|field| field.after.clone()).unwrap_or_else(|| panic!("no {label} in {fields:#?}"))
}
