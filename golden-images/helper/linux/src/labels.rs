//! Labels by their place. Most applications tie no label to a field, and a person reads the one beside it.

use anyhow::Result;
use atspi_common::Role;
use deskgate_helper_protocol::{Bounds, Control, role};
use futures_util::future::try_join_all;

use crate::accessible::{Memo, Node, common_role};
use crate::walk::{Found, Reach, is_field, walk};

/// Labels in a column may be flush left, far from their fields.
const MAX_GAP_BESIDE: i32 = 200;
const MAX_GAP_ABOVE: i32 = 12;
/// How far up the tree the label of a single field is looked for.
const MAX_ANCESTORS: usize = 4;

// A field keeps its label while its tab is hidden, and has no place.
thread_local!(static LABELS: Memo<String> = Memo::new());

/// The label or field that is nearest on the left, in the same line.
pub fn left_neighbour(place: Bounds, controls: &[Control]) -> Option<&Control> {
    let gap = |other: &Control| place.x - other.bounds.x - other.bounds.width;
    let is_beside = |other: &&Control| {
        (other.role == role::LABEL || is_field(&other.role))
            && (-2..=MAX_GAP_BESIDE).contains(&gap(other))
            && (place.y..place.y + place.height.min(40)).contains(&(other.bounds.y + other.bounds.height / 2))
    };
    controls.iter().filter(|other| other.bounds.width > 0).filter(is_beside).min_by_key(|other| gap(other))
}

pub fn label_for(place: Bounds, controls: &[Control]) -> Option<String> {
    let is_label = |other: &&Control| other.role == role::LABEL && !other.name.is_empty();
    let is_above = |other: &&Control| {
        (-2..=MAX_GAP_ABOVE).contains(&(place.y - other.bounds.y - other.bounds.height))
            && (other.bounds.x - place.x).abs() <= MAX_GAP_ABOVE
    };
    let beside = left_neighbour(place, controls).filter(is_label);
    beside.or_else(|| controls.iter().filter(is_label).find(is_above)).map(|label| label.name.clone())
}

/// Describes each of `found`, and gives a field with no name the label beside it, or else its tooltip.
pub async fn labelled_controls(found: &[&Found]) -> Result<Vec<Control>> {
    let mut controls = try_join_all(found.iter().map(|found| found.node.control(found.role))).await?;
    for (index, Found { node, role, .. }) in found.iter().copied().enumerate() {
        let place = controls[index].bounds;
        if is_field(role) && controls[index].name.is_empty() {
            let label = match label_for(place, &controls).filter(|_| place.width > 0) {
                Some(label) => label,
                None => match LABELS.with(|labels| labels.get(node)) {
                    Some(label) => label,
                    None => node.tooltip().await?,
                },
            };
            if place.width > 0 {
                LABELS.with(|labels| labels.set(node, label.clone()));
            }
            controls[index].name = label;
        }
    }
    Ok(controls)
}

/// The same for one control, which costs a walk of its surroundings the first time.
pub async fn labelled_control(node: &Node, role: &str) -> Result<Control> {
    let mut control = node.control(role).await?;
    if role == role::LABEL {
        control.value = None;
    } else if is_field(role) && control.name.is_empty() {
        control.name = match LABELS.with(|labels| labels.get(node)) {
            Some(label) => label,
            None => search_around(node, control.bounds).await?,
        };
        LABELS.with(|labels| labels.set(node, control.name.clone()));
    }
    Ok(control)
}

async fn search_around(field: &Node, place: Bounds) -> Result<String> {
    let mut scope = field.clone();
    for _ in 0..MAX_ANCESTORS {
        let Some(parent) = scope.parent().await? else { break };
        let native_role = parent.known_role().await?;
        if native_role == Role::Application || common_role(native_role) == role::TABLE {
            break;
        }
        let found = walk(&parent, Reach::Showing).await?;
        let near = found.iter().filter(|found| found.role == role::LABEL || is_field(found.role));
        let controls = try_join_all(near.map(|found| found.node.control(found.role))).await?;
        match label_for(place, &controls) {
            Some(label) => return Ok(label),
            None if left_neighbour(place, &controls).is_some() => break,
            None => scope = parent,
        }
    }
    field.tooltip().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_takes_the_label_on_its_left_or_else_above_it_but_not_another_fields() {
        let at = |x, y| Bounds { x, y, width: 60, height: 20 };
        let control = |role: &str, name: &str, bounds| Control {
            role: role.into(),
            name: name.into(),
            value: None,
            bounds,
        };
        let form = [
            control(role::LABEL, "Vendor", at(0, 0)),
            control(role::TEXT, "", at(70, 0)),
            control(role::LABEL, "Notes", at(0, 60)),
        ];
        let labels = [at(70, 0), at(140, 0), at(0, 84), at(70, 30)].map(|place| label_for(place, &form));
        assert_eq!(labels, [Some("Vendor".into()), None, Some("Notes".into()), None]);
    }
}
