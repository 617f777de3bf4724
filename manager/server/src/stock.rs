//! The stock images' folders, which the manager carries inside itself.

use include_dir::{Dir, include_dir};

pub(crate) static BASE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/base");
pub static GOODS_RECEIPT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/goods-receipt");
pub static GNUCASH: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/gnucash");
pub static BENCH: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/bench");
static WORKBENCH: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/workbench");
static WIN32: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/win32");
static PORTAL: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/portal");
static GREEN_SCREEN: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../golden-images/green-screen");
pub(crate) static STOCK: [(&str, &Dir); 6] = [
    ("goods-receipt", &GOODS_RECEIPT),
    ("gnucash", &GNUCASH),
    ("workbench", &WORKBENCH),
    ("win32", &WIN32),
    ("green-screen", &GREEN_SCREEN),
    ("portal", &PORTAL),
];

pub fn profile(name: &str) -> Option<&'static str> {
    STOCK.iter().find_map(|(_, files)| files.get_file(format!("profiles/{name}.toml"))?.contents_utf8())
}

pub fn procedure(name: &str) -> Option<&'static [u8]> {
    STOCK.iter().find_map(|(_, files)| Some(files.get_file(format!("procedures/{name}.toml"))?.contents()))
}
