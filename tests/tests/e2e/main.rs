mod access;
mod command_line;
mod console;
mod containment;
mod decisions;
mod evidence;
mod files;
mod goods_receipt;
mod input;
mod raw_ways;
mod remote_commands;
mod screen_ways;
mod screens;
mod tls;

use deskgate_api::Approval;

/// The workbench, with no host and with files allowed.
const OFFLINE: &str = "image = 'workbench'\nfiles = { put = true, get = true }\n";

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
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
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
