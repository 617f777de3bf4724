//! Untrusted text of several lines.

use deskgate_api::visible;
use maud::{Markup, html};

pub fn preformatted(text: &str) -> Markup {
    html! { pre { @for line in text.lines() { (visible(line)) "\n" } } }
}
