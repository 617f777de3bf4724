//! What a verdict was based on, into a recording and back.

use deskgate_api::{Basis, Gesture, Point, Rect};
use deskgate_helper_protocol::{Bounds, Control, Target};

use super::{Intent, Touch};
use crate::typing::is_secret;

const GESTURES: [(Touch, Gesture); 6] = [
    (Touch::Click, Gesture::Click),
    (Touch::DoubleClick, Gesture::DoubleClick),
    (Touch::Press, Gesture::Press),
    (Touch::Release, Gesture::Release),
    (Touch::Wheel, Gesture::Wheel),
    (Touch::SideButton, Gesture::SideButton),
];

/// Without its value.
pub fn shown(window: &str, control: &Control, point: Option<Point>) -> deskgate_api::Target {
    let (role, name) = (control.role.clone(), control.name.clone());
    deskgate_api::Target {
        window: window.to_owned(),
        role,
        name,
        bounds: crate::rect(control.bounds),
        point,
        ..Default::default()
    }
}

/// With what a procedure is learned from, and what a step is told by.
pub fn shown_in_full(target: &Target, point: Option<Point>) -> deskgate_api::Target {
    let Target { window, control, column, row, tab, .. } = target;
    let has_text = control.value.as_ref().is_some_and(|value| !value.is_empty()) && point.is_none();
    deskgate_api::Target {
        column: column.clone(),
        row: row.clone(),
        tab: tab.clone(),
        has_text,
        ..shown(window, control, point)
    }
}

pub fn basis(intent: &Intent, target: Option<&Target>) -> Option<Basis> {
    let focus = target.map(|target| &target.control);
    let (gesture, keys) = match intent {
        Intent::Pointer { touch, .. } => (GESTURES.iter().find(|(known, _)| known == touch)?.1, None),
        Intent::Keys(chord) => {
            (Gesture::Keys, (!chord.is_character() || !is_secret(focus)).then(|| chord.to_string()))
        }
        Intent::Inert | Intent::Checkpoint => return None,
    };
    let show = |control: Option<&Control>| Some(shown(&target?.window, control?, None));
    let default_button = show(target.and_then(|target| target.default_button.as_ref()));
    Some(Basis { gesture, point: intent.point(), keys, control: show(focus), default_button })
}

/// A masked character comes back as an `x`.
pub fn recall(basis: &Basis) -> Option<(Intent, Option<Target>)> {
    let intent = match GESTURES.iter().find(|(_, known)| *known == basis.gesture) {
        Some((touch, _)) => Intent::Pointer { at: basis.point?, touch: *touch },
        None => Intent::Keys(basis.keys.as_deref().unwrap_or("x").parse().ok()?),
    };
    let control = |shown: &deskgate_api::Target| {
        let Rect { x, y, width, height } = shown.bounds;
        Control {
            role: shown.role.clone(),
            name: shown.name.clone(),
            value: None,
            bounds: Bounds { x, y, width, height },
        }
    };
    let target = basis.control.as_ref().map(|shown| Target {
        window: shown.window.clone(),
        control: control(shown),
        default_button: basis.default_button.as_ref().map(control),
        ..Target::default()
    });
    Some((intent, target))
}
