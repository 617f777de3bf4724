use deskgate_api::*;
use deskgate_recordings::signed_text::signer;
use deskgate_reports::period::{Heading, Kind, prove_by_ledger, read_list, reconcile, rows_of, write};

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn the_erps_list_is_read_however_it_was_saved() {
    for bytes in [
        b"Supplier,Number\n\"Acme, Inc\",IN-1\nB,IN-2\n".to_vec(),
        "\u{feff}Supplier;Number;Sum\r\nA; IN-1 ;1,5\r\n;;\r\nB;IN-2;2,5\r\n".into(),
        b"sep=;\r\nSupplier;Number\r\nM\xfcller;IN-1\r\nB;=\"IN-2\"".to_vec(),
        utf16("\u{feff}Supplier\tNumber\r\nA\tIN-1\r\nB\t'IN-2\r\n"),
        utf16("Supplier\tNumber\nA\tIN-1\nB\tIN-2\u{1a}"),
        "\u{feff}Number\nIN-1\nIN-2".encode_utf16().flat_map(u16::to_be_bytes).collect(),
        b"Postings of 12/2026,,\n\nDate,Number,By\r1.12.,IN-1,a\r2.12.,IN-2,b\r".to_vec(),
        b"IN-1\nIN-2".to_vec(),
    ] {
        let list = read_list(&bytes, None, ["in-1"].into_iter()).unwrap();
        assert_eq!(list.documents, ["IN-1", "IN-2"], "{}", String::from_utf8_lossy(&bytes));
    }
    for (bytes, column, cause) in [
        (&b"A,B\n1,2"[..], None, "name one of A, B"),
        (b"A,B\n1,2", Some("c"), "no column"),
        (b"A;B\n4,9E+09;2", Some(" a"), "rounded"),
        (b"PK\x03\x04", None, "workbook"),
        (b"", None, "empty"),
    ] {
        assert!(read_list(bytes, column, ["in-1"].into_iter()).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn titles_and_sums_are_no_postings_and_no_other_row_is_dropped() {
    let read = |text: &str| {
        let bytes = encoding_rs::WINDOWS_1252.encode(text).0;
        read_list(&bytes, None, ["GR-1", "GR-2"].into_iter())
    };
    let rows = "GR-1;10.03.2026;1.000,00\r\nGR-2;11.03.2026;1.200,00\r\n";
    let datev = "\"EXTF\";700;21;\"Buchungsstapel\";13;20260331120000000;;\"RE\";;;1001;456;20260101;4\r\n\
        Umsatz;Soll/Haben-Kennzeichen;WKZ;Kurs;Konto;Gegenkonto;BU-Schlüssel;Belegdatum;Belegfeld 1;Belegfeld 2\r\n\
        1000,00;\"S\";;;3400;70000;;1003;\"GR-1\";\r\n1200,00;\"S\";;;3400;70000;;1103;\"GR-2\";\r\n";
    for (text, passed_over) in [
        (datev.to_owned(), &[1, 2][..]),
        (format!("Belegfeld 1;Datum;Betrag\n{rows}"), &[1]),
        (format!("Journal März;;\n\nNr. 2;Datum;Betrag\n---;---;---\n{rows}"), &[1, 3, 4]),
        (format!("Number;Date;Amount\n{rows}Total;;2200.00"), &[1, 4]),
        (format!("{rows}\r\n;Summe:;2.200,00"), &[4]),
        (format!("{rows};;2.200,00"), &[3]),
        (format!("Number;Date;Amount\n-;-;EUR\n{rows}"), &[1, 2]),
        (format!("Number;Date;Amount\n;;[€]\n{rows}"), &[1, 2]),
        (format!("```csv\nNumber;Date;Amount\n{rows}```"), &[1, 2, 5]),
        ("```csv\nNumber\nGR-1\nGR-2\n```".to_owned(), &[1, 2, 5]),
    ] {
        let list = read(&text).unwrap();
        assert_eq!(
            (list.documents.join(" "), &list.passed_over[..]),
            ("GR-1 GR-2".into(), passed_over),
            "{text}"
        );
        assert_eq!(list.unnumbered, []);
    }
    assert_eq!(
        read(&format!("{datev}5,00;\"S\";;;3400;70000;;1203;\"Summe 1\";")).unwrap().documents.len(),
        3
    );
    assert_eq!(read(&format!("{rows}GR-3;\"two\nlines\";5")).unwrap().documents.len(), 3);
    assert!(read(&format!("{rows}GR-3;\";5\nGR-9;\";640")).is_err());
    assert_eq!(read_list(datev.as_bytes(), None, [].into_iter()).unwrap().documents, ["GR-1", "GR-2"]);
    for stranger in ["GR-9", "MANUAL", "Total"] {
        let row = format!("{stranger};12.03.2026;640,00\n");
        assert_eq!(
            read(&format!("{row}{rows}{row}")).unwrap().documents,
            [stranger, "GR-1", "GR-2", stranger]
        );
    }
    for row in [";12.03.2026;640.00", ";;640,00", ";Total Energies;640,00", "; Total;12-Mar-2026"] {
        let (list, mut found) = (read(&format!("No;Date;Sum\n{rows}\n{row}")).unwrap(), Vec::new());
        reconcile(&mut found, &list);
        assert!(found[2].kind == Kind::Unapproved && found[2].detail.starts_with("line 5 "), "{found:?}");
    }
    assert!(
        read(&format!("{rows}GR-3;\"12.03.2026;5\n{rows}")).unwrap_err().contains("line 3 opens a quotation")
    );
}

#[test]
fn a_report_names_what_only_one_side_has_keeps_text_as_text_and_is_signed() {
    let new = NewSession { key: Some("=<script>".into()), ..NewSession::default() };
    let session = Session::starting("s".into(), "robot".into(), new, Size { width: 1, height: 1 });
    let approved = |(document, state): (&str, PostingState)| Approval {
        state: ApprovalState::Approved,
        posting: Some(Posting { document: Some(document.into()), ..Posting::new(state, None) }),
        ..Approval::preparing("a".into(), "s".into(), Evidence::default(), Default::default())
    };
    use PostingState::*;
    let approvals =
        [("0004711", Posted), ("B", Posted), ("C", Failed), ("D", Unknown), ("E", Posted), ("E", Posted)]
            .map(approved);
    assert_eq!(rows_of(&session, &approvals, &(Timestamp::MIN..Timestamp::UNIX_EPOCH)), []);
    let mut rows = rows_of(&session, &approvals, &(Timestamp::MIN..Timestamp::MAX));
    reconcile(&mut rows, &read_list(b"No;x\n4.711,00;\nC;\nd;\nE;\nE;", Some("No"), [].into_iter()).unwrap());
    let documents = |kind| {
        rows.iter().filter(|row| row.kind == kind).map(|row| row.document.as_str()).collect::<Vec<_>>()
    };
    assert_eq!((documents(Kind::Unapproved), documents(Kind::Unposted)), (vec!["C"], vec!["B", "E"]));

    let heading = Heading { facts: Vec::new(), is_reconciled: true, discrepancies: Vec::new() };
    let (report, trusted) = (write(rows, heading, &crate::key()).unwrap(), [crate::key().public()]);
    assert!(!report.html.contains("<script>") && report.csv.contains(",'=<script>,"));
    for text in [report.html, report.csv] {
        assert_eq!(signer(text.as_bytes(), &trusted), Some(Ok(trusted[0])));
        assert!(signer(text.replace("0004711", "0004712").as_bytes(), &trusted).unwrap().is_err());
        assert!(signer(text.as_bytes(), &[]).unwrap().is_err());
    }
}

#[test]
fn the_erps_list_is_read_up_to_its_limits() {
    let read = |text: String| read_list(text.as_bytes(), None, ["7"].into_iter());
    assert_eq!(read(format!("Number\n{}", "7\n".repeat(100_000))).unwrap().documents.len(), 100_000);
    for (text, cause) in [
        ("7\n".repeat(100_001), "100000 rows"),
        ("7\n".repeat(1_400_000), "100000 rows"),
        ("7;".repeat(1_400_000), "1000 columns"),
    ] {
        assert!(read(text).unwrap_err().contains(cause), "{cause}");
    }
}

fn at(day: &str) -> Timestamp {
    format!("2026-{day}T12:00:00Z").parse().unwrap()
}

/// A session of 20 November, and a step of it that was approved and has run.
fn approved_in_november(posting: Option<PostingState>) -> (Session, Approval) {
    let session =
        Session::starting("s".into(), "bot".into(), NewSession::default(), Size { width: 1, height: 1 });
    let approval = Approval {
        state: ApprovalState::Approved,
        outcome: Some(Outcome::Done),
        closed: Some(at("11-20")),
        posting: posting.map(|state| Posting::new(state, None)),
        ..Approval::preparing("a".into(), "s".into(), Evidence::default(), Default::default())
    };
    (Session { created: at("11-20"), ended: Some(at("11-20")), ..session }, approval)
}

fn resolution(posted: Option<&str>, day: &str) -> Resolution {
    Resolution { posted: posted.map(Into::into), reason: "looked".into(), by: "ann".into(), time: at(day) }
}

fn kinds(session: &Session, approvals: &[Approval], since: &str, until: &str) -> Vec<Kind> {
    rows_of(session, approvals, &(at(since)..at(until))).iter().map(|row| row.kind).collect()
}

#[test]
fn each_resolution_is_in_its_own_month_and_the_last_one_counts() {
    let (mut session, approval) = approved_in_november(Some(PostingState::Failed));
    session.earlier_resolutions.push(resolution(None, "11-25"));
    session.resolution = Some(resolution(Some("GR-7"), "12-29"));
    let approvals = [approval];
    assert_eq!(kinds(&session, &approvals, "11-01", "12-01"), [Kind::Posting, Kind::Resolution]);
    assert_eq!(kinds(&session, &approvals, "12-01", "12-31"), [Kind::Resolution]);
}

#[test]
fn each_approved_step_with_no_outcome_is_a_possible_posting_until_it_is_resolved() {
    let (mut session, step) = approved_in_november(None);
    let mut download = step.clone();
    download.evidence.file =
        Some(FileInfo { name: "f".into(), bytes: 0, blake3: String::new(), inputs_blake3: None });
    let approvals = [step.clone(), step, download];
    assert_eq!(
        kinds(&session, &approvals, "11-01", "12-01"),
        [Kind::Possible, Kind::Possible, Kind::OtherStep]
    );

    let mut rows = rows_of(&session, &approvals, &(at("11-01")..at("12-01")));
    reconcile(&mut rows, &read_list(b"No\nGR-7", Some("No"), [].into_iter()).unwrap());
    let heading = Heading { facts: Vec::new(), is_reconciled: true, discrepancies: Vec::new() };
    let report = write(rows, heading, &crate::key()).unwrap();
    assert_eq!((report.counts["possible posting"], report.discrepancies.len()), (2, 1));
    assert!(report.discrepancies[0].contains("may belong to an approved step"), "{:?}", report.discrepancies);

    session.resolution = Some(resolution(None, "12-29"));
    assert_eq!(
        kinds(&session, &approvals, "11-01", "12-01"),
        [Kind::Failure, Kind::Failure, Kind::OtherStep]
    );
}

#[test]
fn a_posting_whose_approval_an_earlier_release_deleted_is_not_called_unapproved() {
    let posting = Posting { document: Some("GR-7".into()), ..Posting::new(PostingState::Posted, None) };
    let session = Session { recording_deleted: true, posting: Some(posting), ..approved_in_november(None).0 };
    let mut rows = rows_of(&session, &[], &(at("11-01")..at("12-01")));
    reconcile(&mut rows, &read_list(b"No\nGR-7", Some("No"), [].into_iter()).unwrap());
    assert_eq!(rows.iter().map(|row| row.kind).collect::<Vec<_>>(), [Kind::Posting, Kind::Deletion]);
}

#[test]
fn deleting_a_recording_does_not_clear_the_doubt_about_its_posting() {
    let (session, approval) = approved_in_november(Some(PostingState::Posted));
    let session = Session { recording_deleted: true, ..session };
    let mut rows = rows_of(&session, &[approval], &(at("11-01")..at("12-01")));
    assert!(prove_by_ledger(&mut rows, &[].into())[0].contains("no ledger keeps the approval"));
    assert_eq!(prove_by_ledger(&mut rows, &[("a".into(), Vec::new())].into()), [""; 0]);
}
