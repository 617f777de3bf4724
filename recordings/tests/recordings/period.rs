use deskgate_api::*;
use deskgate_recordings::period::{Heading, Kind, read_list, reconcile, rows_of, write};
use deskgate_recordings::signed_text::signer;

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
