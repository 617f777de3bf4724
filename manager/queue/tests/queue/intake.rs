//! Files as people save them.

use deskgate_api::ProcedureInfo;
use deskgate_queue::intake::{Layout, read};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

fn layout(file_locale: Option<&str>) -> Layout {
    let procedure = json!({"name": "p", "description": "", "values": {"date": ""}, "line_values": {"product": "", "quantity": ""}});
    Layout {
        key: "note".into(),
        procedure: serde_json::from_value::<ProcedureInfo>(procedure).map(Some).unwrap(),
        file_locale: file_locale.map(|tag| tag.parse().unwrap()),
        application_locale: "en-US".parse().ok(),
        ..Layout::default()
    }
}

fn documents(bytes: impl AsRef<[u8]>, file_locale: Option<&str>) -> Value {
    let intake = read(bytes.as_ref(), &layout(file_locale)).unwrap();
    assert_eq!(intake.mistakes, []);
    intake.entries.into_iter().map(|entry| (entry.job.key, Value::from_iter(entry.job.values))).collect()
}

#[test]
fn a_workbook_and_each_kind_of_csv_give_the_same_documents() {
    let wanted = json!({
        "DN-1": {"date": "03/01/2026", "lines": [{"product": "Bolt", "quantity": "0.3"}, {"product": "Müller nut", "quantity": "1250"}]},
        "007": {"date": "03/14/2026", "lines": [{"product": "Washer", "quantity": "2.5"}]},
    });
    let clean = "note,date,product,quantity\nDN-1,2026-03-01,Bolt,0.3\n007,2026-03-14,Washer,2.5\ndn-1,2026-03-01,Müller nut,1250\n";
    let german = "Deliveries;;;\r\n;;;\r\n NOTE ;Date;Product;Quantity;\r\nDN-1;01.03.2026;Bolt;0,3;\r\n;;Müller nut;1.250;\r\n\
        =\"007\";14.03.2026;Washer;2,5;\r\n;;;;\r\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let exported = clean.replace("Müller nut,1250", "Müller\u{a0}nut,1.250E+03").replace("007,", "００７.0,");
    for bytes in
        [exported.as_bytes(), clean.as_bytes(), german.as_bytes(), &utf16, include_bytes!("notes.xlsx")]
    {
        assert_eq!(documents(bytes, None), wanted);
    }
}

#[test]
fn a_bad_row_is_named_and_takes_its_whole_document_with_it() {
    for (row, cause) in [
        ("A;2026-03-01;Nut;", "quantity: it is empty"),
        ("A;2026-03-01;Bolt;1", "it repeats line 2"),
        ("A;2026-03-02;Nut;1", "differs from “2026-03-01” in line 2"),
        ("A;2026-03-01;Nut;1;5", "more cells than there are titles"),
        ("A;2026-03-01;Nut;1.250", "more than one way"),
        ("A;2026-03-01;4,00638E+12;1", "has rounded"),
        ("A;2026-03-01;#N/A;1", "a formula has failed"),
        (";2026-03-01;Nut;1", "belongs to no document"),
    ] {
        let file = format!("note;date;product;quantity\nA;2026-03-01;Bolt;1\n{row}\nB;2026-04-01;Bolt;1\n");
        let intake = read(file.as_bytes(), &layout(None)).unwrap();
        assert!(
            intake.mistakes.iter().any(|(line, why)| *line == 3 && why.contains(cause)),
            "{row}: {intake:?}"
        );
        assert_eq!(Vec::from_iter(intake.entries.iter().map(|entry| &entry.job.key)), ["B"], "{row}");
    }
}

#[test]
fn a_due_time_is_read_as_a_spreadsheet_saves_it_in_any_country() {
    for application_locale in [None, "en-US".parse().ok(), "de-DE".parse().ok()] {
        let due = |text: &str, file_locale| {
            let file = format!("note;date;product;quantity;due\nA;2026-03-01;Bolt;1;{text}\n");
            let intake =
                read(file.as_bytes(), &Layout { application_locale, ..layout(file_locale) }).unwrap();
            let due = intake.entries.first().and_then(|entry| entry.job.due);
            due.ok_or_else(|| intake.mistakes[0].1.clone())
        };
        let local = |text, file_locale| {
            let instant = due(text, file_locale).unwrap().to_string().parse().unwrap();
            TimeZone::system().to_datetime(instant).to_string()
        };
        for text in ["2026-03-14T15:00", "14.03.2026 15:00", "14/03/2026 15:00:00", "3/14/26, 3:00\u{202f}PM"]
        {
            assert_eq!(local(text, None), "2026-03-14T15:00:00", "{text}");
        }
        assert_eq!(local("14.3.2026", None), "2026-03-14T23:59:59");
        assert_eq!(local("03/04/2026 9:00", Some("en-GB")), "2026-04-03T09:00:00");
        assert_eq!(due("2026-03-14T15:00+01:00", None).unwrap().to_string(), "2026-03-14T14:00:00Z");
        assert!(due("03/04/2026 9:00", None).unwrap_err().contains("--locale"));
        assert!(due("14.03.2026 25:00", None).unwrap_err().contains("is not a due time"));
    }
}

#[test]
fn an_ambiguous_date_needs_the_files_locale_and_a_missing_column_is_named() {
    let file = "note,date,product,quantity\nA,03/04/2026,Bolt,1\n";
    assert!(read(file.as_bytes(), &layout(None)).unwrap().mistakes[0].1.contains("--locale"));
    assert_eq!(documents(file, Some("en-GB"))["A"]["date"], "04/03/2026");
    let refusal = read(file.replace("quantity", "Menge").as_bytes(), &layout(None)).unwrap_err();
    assert!(refusal.contains("--column quantity=TITLE"), "{refusal}");
}

#[test]
fn a_workbooks_number_is_exact_and_its_text_can_be_ambiguous() {
    let (file, layout) =
        (include_bytes!("notes.xlsx"), |locale| Layout { key: "typed note".into(), ..layout(locale) });
    let intake = read(file, &layout(None)).unwrap();
    assert_eq!(intake.entries[0].job.values["lines"][0]["quantity"], "9.601");
    assert!(intake.mistakes[0].1.contains("“9.601” can be read in more than one way"), "{intake:?}");
    assert_eq!(
        read(file, &layout(Some("de-DE"))).unwrap().entries[1].job.values["lines"][0]["quantity"],
        "9601"
    );
}

#[test]
fn the_lines_below_a_forgotten_key_join_no_other_document() {
    let file = "note;date;product;quantity\nA;2026-03-01;Bolt;1\n;2026-04-01;Hose;6\n;;Washer;2\n";
    let intake = read(file.as_bytes(), &layout(None)).unwrap();
    assert_eq!(Vec::from_iter(intake.mistakes.iter().map(|(line, _)| *line)), [3, 4]);
    assert_eq!(Vec::from_iter(intake.entries.iter().map(|entry| entry.lines.clone())), [[2]]);
}

#[test]
fn a_code_is_never_taken_for_a_number_or_a_date_without_a_word() {
    let products = |cells: &[&str], layout: &Layout| {
        let rows = cells.iter().map(|cell| format!("A;2026-03-01;{cell};1\n"));
        let intake =
            read(format!("note;date;product;quantity\n{}", String::from_iter(rows)).as_bytes(), layout)?;
        intake.mistakes.first().map_or(Ok(()), |(_, why)| Err(why.clone()))?;
        let lines = intake.entries[0].job.values["lines"].as_array().unwrap();
        Ok::<_, String>(Vec::from_iter(lines.iter().map(|line| line["product"].as_str().unwrap().to_owned())))
    };
    assert_eq!(products(&["6100-01-02"], &layout(None)).unwrap(), ["6100-01-02"]);
    let verbatim = |title: &str, locale| Layout { verbatim: vec![title.into()], ..layout(locale) };
    for (cells, locale) in
        [(&["10.100.200"][..], None), (&["10.100.200", "A-7"], Some("de")), (&["2024-01-02", "Lot 9"], None)]
    {
        assert!(products(cells, &layout(locale)).unwrap_err().contains("--verbatim"), "{cells:?}");
        assert_eq!(products(cells, &verbatim("Product", locale)).unwrap(), cells);
    }
    assert_eq!(products(&["10.100.200"], &layout(Some("de"))).unwrap(), ["10100200"]);
    assert!(products(&["Bolt"], &verbatim("article", None)).unwrap_err().contains("no column"));
}
