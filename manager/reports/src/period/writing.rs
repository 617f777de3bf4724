//! A period's rows, as signed HTML and CSV.

use deskgate_api::{Report, visible};
use deskgate_recordings::SigningKey;
use deskgate_recordings::signed_text::sign;
use maud::{DOCTYPE, PreEscaped, html};

use super::{Kind, Row};

const COLUMNS: [&str; 10] =
    ["time", "key", "document", "people", "detail", "profile", "account", "session", "approval", "recording"];
const SECTIONS: [(Kind, &str); 14] = [
    (Kind::Unapproved, "Postings without an approval"),
    (Kind::Unposted, "Approvals without a posting"),
    (Kind::Unknown, "Unknown outcomes"),
    (Kind::Posting, "Postings"),
    (Kind::Possible, "Possible postings: approved steps whose rule reads no outcome"),
    (Kind::Failure, "Approved, but not posted"),
    (Kind::OtherStep, "Other approved steps"),
    (Kind::Parked, "Approvals of parked jobs, which a later run uses"),
    (Kind::Rejection, "Rejections"),
    (Kind::Expiry, "Expiries"),
    (Kind::Takeover, "Takeovers"),
    (Kind::Resolution, "Resolutions"),
    (Kind::Deletion, "Deleted recordings"),
    (Kind::Job, "Jobs"),
];

pub struct Heading {
    /// Names and values, such as the period.
    pub facts: Vec<(&'static str, String)>,
    pub is_reconciled: bool,
    /// The discrepancies that the caller has found.
    pub discrepancies: Vec<String>,
}

fn cells(row: &Row) -> [String; 10] {
    let (time, people) =
        (row.time.map(|time| format!("{time:.0}")).unwrap_or_default(), row.people.join(", "));
    [
        &time,
        &row.key,
        &row.document,
        &people,
        &row.detail,
        &row.profile,
        &row.account,
        &row.session,
        &row.approval,
        &row.recording,
    ]
    .map(|text| visible(text))
}

pub fn write(
    mut rows: Vec<Row>,
    Heading { facts, is_reconciled, mut discrepancies }: Heading,
    key: &SigningKey,
) -> std::io::Result<Report> {
    rows.sort_by_key(|row| row.time);
    let sections = SECTIONS[if is_reconciled { 0 } else { 2 }..].iter();
    let sections: Vec<(Kind, &str, Vec<&Row>)> = sections
        .map(|(kind, title)| (*kind, *title, rows.iter().filter(|row| row.kind == *kind).collect()))
        .collect();
    discrepancies.extend(
        rows.iter().filter(|row| [Kind::Unapproved, Kind::Unposted].contains(&row.kind)).map(|row| {
            format!(
                "{}: {} ({})",
                row.kind,
                if row.document.is_empty() { &row.key } else { &row.document },
                row.detail
            )
        }),
    );

    let mut table = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer("\u{feff}".as_bytes().to_vec());
    table.write_record(["kind"].into_iter().chain(COLUMNS))?;
    for row in sections.iter().flat_map(|(.., rows)| rows) {
        table.write_record([row.kind.to_string()].into_iter().chain(cells(row).map(crate::export::cell)))?;
    }
    for (name, value) in &facts {
        table.write_record([
            "about",
            "",
            "",
            "",
            "",
            &visible(&format!("{name}: {value}")),
            "",
            "",
            "",
            "",
            "",
        ])?;
    }
    let csv = String::from_utf8_lossy(&table.into_inner().map_err(|error| error.into_error())?).into_owned();

    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "deskgate report" }
                style { (PreEscaped(include_str!("../export/report/report.css"))) }
            }
            body {
                h1 { "Postings and their approvals" }
                @for discrepancy in &discrepancies { p.notice.bad { (visible(discrepancy)) } }
                @if !is_reconciled {
                    p.notice.changed { "This was not compared with the ERP's own list." }
                } @else if discrepancies.is_empty() {
                    p.notice.good { "Each posting in the ERP's list has an approval, and each approved posting is in the list." }
                }
                table {
                    @for (name, value) in &facts { tr { th scope="row" { (name) } td { (visible(value)) } } }
                    @for (_, title, rows) in &sections { tr { th scope="row" { (title) } td { (rows.len()) } } }
                    tr { th scope="row" { "Signed by" } td { code { (key.public()) } " (check this file with " code { "deskgate verify" } ")" } }
                }
                @for (_, title, rows) in sections.iter().filter(|(.., rows)| !rows.is_empty()) {
                    h2 { (title) }
                    table {
                        tr { @for title in ["Time", "Key", "Document", "By", "What", "Recording"] { th { (title) } } }
                        @for [time, key, document, people, detail, profile, account, _, _, recording] in rows.iter().map(|row| cells(row)) {
                            tr {
                                td.time { (time) } td.time { bdi { (key) } } td.time { bdi { (document) } } td { (people) }
                                td { bdi { (detail) } div.quiet { (profile) " " (account) } } td { code { (recording) } }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(Report {
        counts: sections.iter().map(|(kind, _, rows)| (kind.to_string(), rows.len())).collect(),
        discrepancies,
        html: sign(page.into_string() + "\n", key),
        csv: sign(csv, key),
    })
}
