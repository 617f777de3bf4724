//! The computer-use calls of Anthropic, OpenAI and Gemini, read into deskgate's actions, and their
//! results, written in each vendor's own shape. No I/O.

mod anthropic;
mod arguments;
mod call;
mod gemini;
mod openai;

pub use call::{Answer, Call, ScreenState, Wants};
use deskgate_api::{ScreenshotSettings, Size, Vendor};
use serde_json::Value;

const MAX_CALLS: usize = 100;

/// Anthropic shrinks a large picture unasked, and its model then aims at the smaller one. So its pictures
/// are shrunk here, where the clicks can be scaled back, unless the session has chosen a size.
pub fn screenshots_for(vendor: Vendor, settings: ScreenshotSettings, screen: Size) -> ScreenshotSettings {
    if vendor != Vendor::Anthropic || settings.max_width.or(settings.max_height).is_some() {
        return settings;
    }
    let mut narrower =
        (1..=screen.width).rev().map(|width| ScreenshotSettings { max_width: Some(width), ..settings });
    narrower.find(|settings| anthropic::is_seen_unscaled(settings.scale(screen).shown)).unwrap_or(settings)
}

/// What a model emitted: one call, or a list in which anything but computer calls is passed over.
pub struct Turn {
    pub calls: Vec<Call>,
    vendor: Vendor,
    is_list: bool,
}

impl Turn {
    /// An error means that no result could be addressed to the model.
    pub fn read(vendor: Vendor, emitted: Value, mut screen_state: ScreenState) -> Result<Self, String> {
        let is_list = emitted.is_array();
        let items = if let Value::Array(items) = emitted { items } else { vec![emitted] };
        let mut calls = Vec::new();
        for item in items {
            calls.extend(match vendor {
                Vendor::Anthropic => anthropic::read(item, &mut screen_state),
                Vendor::Openai => openai::read(item, &mut screen_state),
                Vendor::Gemini => gemini::read(item, &mut screen_state, is_list),
            }?);
            if calls.len() > MAX_CALLS {
                return Err(format!("a turn is limited to {MAX_CALLS} calls"));
            }
        }
        if calls.is_empty() && !is_list {
            let expected = match vendor {
                Vendor::Anthropic => "a `tool_use` block of the computer tool or toolset",
                Vendor::Openai => "a `computer_call` item",
                Vendor::Gemini => "a `function_call` step or a `functionCall` part",
            };
            return Err(format!("the body is not {expected}, or a list with such calls"));
        }
        Ok(Self { calls, vendor, is_list })
    }

    /// One result for one call, and a list for a list. There must be an answer for each call.
    pub fn write(&self, answers: &[Answer]) -> Value {
        let pairs = self.calls.iter().zip(answers);
        let mut results: Vec<_> = match self.vendor {
            Vendor::Anthropic => pairs.map(anthropic::write).collect(),
            Vendor::Gemini => pairs.map(gemini::write).collect(),
            Vendor::Openai if self.is_list => {
                pairs.map(openai::write).chain(openai::message(answers)).collect()
            }
            Vendor::Openai => pairs.map(openai::write_alone).collect(),
        };
        if self.is_list { results.into() } else { results.pop().unwrap_or_default() }
    }
}
