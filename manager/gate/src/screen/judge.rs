//! What a step would activate, and what the rules say to that.

use deskgate_api::{FieldChange, Verdict};
use deskgate_helper_protocol::{Control, Target, role};

use super::commits::{self, takes_text};
use super::{Intent, Touch};
use crate::keys::{Chord, Key};
use crate::layout::Layout;
use crate::profile::{Reviewers, ScreenDefault, ScreenRule, ScreenRules, is_seen};
use crate::{rect, strictness};

pub(crate) const UNLISTED_CONTROL: &str = "no rule lists this control";

#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The rule's name, or why no rule decided.
    pub reason: String,
    pub rule: Option<ScreenRule>,
    /// What the step would activate, if that is known.
    pub control: Option<Control>,
    /// What the rules of all the controls that it reaches demand.
    demands: Vec<Reviewers>,
    /// It may commit what any other control would.
    may_commit: bool,
}

impl Judgement {
    pub(super) fn without_rule(verdict: Verdict, reason: &str, control: Option<&Control>) -> Self {
        Self {
            verdict,
            reason: reason.to_owned(),
            rule: None,
            control: control.cloned(),
            demands: Vec::new(),
            may_commit: false,
        }
    }

    /// Held, or denied, since no rule says that it commits nothing.
    pub(super) fn possible_commit(verdict: Verdict, reason: &str, control: Option<&Control>) -> Self {
        Self { may_commit: true, ..Self::without_rule(verdict, reason, control) }
    }

    fn by_rule(rule: &ScreenRule, control: Option<&Control>) -> Self {
        Self {
            verdict: rule.verdict,
            reason: rule.name.clone(),
            rule: Some(rule.clone()),
            control: control.cloned(),
            demands: Vec::new(),
            may_commit: false,
        }
    }

    /// A step that could activate anything needs as many reviewers as the most demanding rule.
    pub fn reviewers(&self, rules: Option<&ScreenRules>, fields: &[FieldChange]) -> u32 {
        let is_unknown = self.may_commit
            || self.control.as_ref().is_none_or(|control| is_formless(control) && self.rule.is_none());
        let all = rules
            .iter()
            .flat_map(|screen| screen.all_rules())
            .map(toml::Spanned::get_ref)
            .filter(|_| is_unknown);
        all.chain(&self.rule)
            .filter_map(|rule| rule.reviewers.as_ref())
            .chain(&self.demands)
            .map(|demand| demand.needed(fields))
            .max()
            .unwrap_or(1)
    }

    /// The step as a sentence for the reviewer.
    pub fn summary(&self, intent: &Intent) -> String {
        let what = match &self.control {
            Some(control) if control.role == role::OPAQUE => "a window that exposes no controls".to_owned(),
            Some(control) if is_seen(control) && control.name.is_empty() => {
                "a screen that is not recognised".to_owned()
            }
            Some(control) if control.name.is_empty() => format!("an unnamed {}", control.role),
            Some(control) => format!("the {} “{}”", control.role, control.name),
            None => "a control that could not be identified".to_owned(),
        };
        match intent {
            Intent::Pointer { touch: Touch::Click, .. } => format!("Click {what}"),
            Intent::Pointer { touch: Touch::DoubleClick, .. } => format!("Double-click {what}"),
            Intent::Pointer { touch: Touch::Press, .. } => format!("Press the mouse on {what}"),
            Intent::Pointer { touch: Touch::Release, .. } => format!("Release the mouse on {what}"),
            Intent::Pointer { touch: Touch::Wheel, .. } => format!("Turn the wheel on {what}"),
            Intent::Pointer { touch: Touch::SideButton, .. } => "Click the back or forward button".to_owned(),
            Intent::Keys(chord)
                if chord.is_character() && crate::typing::is_secret(self.control.as_ref()) =>
            {
                format!("Type a character into {what}")
            }
            Intent::Keys(chord) if self.control.is_none() => format!("Press {chord}"),
            Intent::Keys(chord) => format!("Press {chord} on {what}"),
            Intent::Inert => "Move the pointer".to_owned(),
            Intent::Checkpoint => "Let the agent go on; this step sends no input".to_owned(),
        }
    }
}

/// Nothing is known of what lies inside it.
fn is_formless(control: &Control) -> bool {
    control.role == role::OPAQUE || is_seen(control)
}

enum Reach<'a> {
    /// Any of these; none for a step that only moves the focus or the view.
    Controls(Vec<&'a Control>),
    /// Escape, which stands for a dialog's Cancel without naming it.
    Dismissal,
    /// An accelerator or mnemonic: finding its owner would take a walk, and some have none.
    Shortcut,
}

/// With `is_named_typing`, a rule calls this key typing.
fn reach<'a>(
    intent: &Intent,
    target: &'a Target,
    default: ScreenDefault,
    is_named_typing: bool,
) -> Reach<'a> {
    let control = &target.control;
    let is = |roles: &[&str]| roles.contains(&control.role.as_str());
    let itself_if = |condition: bool| Reach::Controls(condition.then_some(control).into_iter().collect());
    let holds_commits = default == ScreenDefault::HoldCommits;
    let takes_text =
        takes_text(control) || ((holds_commits || is_named_typing) && commits::is_self_drawn(control));
    let is_pushed = is(&[role::BUTTON, role::MENU_ITEM, role::MENU, role::LINK, role::COLUMN_HEADER]);
    let (chord, key) = match intent {
        Intent::Pointer { touch: Touch::Wheel, .. } => {
            return itself_if(is(&[role::CHOICE, role::TEXT, role::TAB, role::OTHER, role::OPAQUE]));
        }
        Intent::Pointer { touch: Touch::SideButton, .. } => return Reach::Shortcut,
        Intent::Keys(chord @ Chord { key: Some(key), .. }) if !is(&[role::OPAQUE]) => (chord, *key),
        _ => return itself_if(true),
    };
    let only_ctrl_or_shift =
        chord.modifiers.iter().all(|modifier| [Key::CTRL, Key::SHIFT].contains(modifier));
    match key {
        // It changes the tab, from any control.
        _ if key.is_page_key() && chord.modifiers.contains(&Key::CTRL) => Reach::Shortcut,
        _ if key.moves_or_edits() && takes_text && only_ctrl_or_shift => itself_if(true),
        _ if holds_commits && commits::is_field(control) && commits::is_text_command(chord) => {
            itself_if(true)
        }
        _ if chord.has_command_modifier() => Reach::Shortcut,
        // A menu with no item selected may still act on its first.
        Key::ENTER | Key::SPACE if is(&[role::MENU]) && control.name.is_empty() => Reach::Shortcut,
        Key::ENTER => {
            Reach::Controls([Some(control), target.default_button.as_ref()].into_iter().flatten().collect())
        }
        Key::SPACE => itself_if(true),
        Key::TAB => itself_if(false),
        Key::ESCAPE => Reach::Dismissal,
        _ if key.is_lock() => itself_if(false),
        _ if key.moves_or_edits() => itself_if(!is_pushed),
        _ if key.is_printable() && (takes_text || is(&[role::CHOICE])) => itself_if(true),
        _ => Reach::Shortcut,
    }
}

/// Whether everything that `rule` asks for is known to be so.
fn matches(
    rule: &ScreenRule,
    layout: Layout,
    intent: &Intent,
    window: Option<&str>,
    control: Option<&Control>,
) -> bool {
    let in_region = |region: deskgate_api::Rect| match intent {
        Intent::Pointer { at, .. } => region.contains(*at),
        _ => control
            .is_some_and(|control| !is_formless(control) && region.contains(rect(control.bounds).centre())),
    };
    rule.window.admits(|pattern| window.is_some_and(|title| pattern.matches(title)))
        && rule.keys.admits(|keys| matches!(intent, Intent::Keys(chord) if *chord == layout.canonical(keys)))
        && (!rule.control.is_given() || control.is_some_and(|control| rule.control.matches(control)))
        && (!rule.typing || matches!(intent, Intent::Keys(chord) if chord.is_character()))
        && rule.region.is_none_or(|region| in_region(region.rect()))
}

/// With `is_editing`, text has been typed into the focused control and not yet committed.
pub(super) fn judge(
    rules: Option<&ScreenRules>,
    layout: Layout,
    intent: &Intent,
    target: Option<&Target>,
    is_editing: bool,
) -> Judgement {
    if *intent == Intent::Checkpoint {
        return Judgement::without_rule(Verdict::Allow, "it activates nothing", None);
    }
    let focus = target.map(|target| &target.control);
    let Some(screen) = rules.filter(|_| *intent != Intent::Inert) else {
        return Judgement::without_rule(Verdict::Allow, "no screen rules apply", focus);
    };
    let window = target.map(|target| target.window.as_str());
    let first_rule = |control: Option<&Control>, wanted: fn(&ScreenRule) -> bool| {
        screen
            .rules
            .iter()
            .map(toml::Spanned::get_ref)
            .find(|rule| wanted(rule) && matches(rule, layout, intent, window, control))
    };
    let doubt = screen.in_doubt();
    let unlisted = match screen.default {
        ScreenDefault::Allow | ScreenDefault::HoldCommits => Verdict::Allow,
        ScreenDefault::Hold | ScreenDefault::Deny => doubt,
    };
    let Some(target) = target else {
        return match first_rule(None, |rule| rule.verdict != Verdict::Allow) {
            Some(rule) => Judgement::by_rule(rule, None),
            None => Judgement::without_rule(doubt, "the guest could not tell what this would activate", None),
        };
    };

    if is_seen(&target.control) {
        let own = on_known_screen(screen, layout, intent, target, doubt);
        // The general rules can only be stricter here.
        let general = first_rule(focus, |rule| rule.verdict != Verdict::Allow)
            .map(|rule| Judgement::by_rule(rule, focus));
        return strictest(general.into_iter().chain([own]).collect());
    }

    // A rule on the chord stands in for the default, but never overrides a rule on a control.
    let chord_rule = first_rule(focus, |rule| rule.keys.is_given());
    let by_window = || first_rule(None, |rule| !rule.keys.is_given() && rule.verdict != Verdict::Allow);
    let is_unseen_button =
        |control: &Control| control.role == role::OPAQUE && target.control.role != role::OPAQUE;
    let of_control = |control: &Control| match first_rule(Some(control), |rule| !rule.keys.is_given())
        .filter(|rule| rule.verdict != Verdict::Allow || !is_unseen_button(control))
        .or(chord_rule.filter(|_| !is_unseen_button(control) || control.name.is_empty()))
    {
        Some(rule) => Judgement::by_rule(rule, Some(control)),
        None if is_unseen_button(control) => Judgement::possible_commit(
            doubt,
            "Enter may press a default button that the guest cannot see",
            focus,
        ),
        None if control.role == role::OPAQUE => {
            Judgement::without_rule(doubt, "the window exposes no controls", Some(control))
        }
        None if screen.default == ScreenDefault::HoldCommits => {
            match commits::why_it_may_commit(intent, control, is_editing) {
                Some(why) => {
                    Judgement::possible_commit(doubt, &format!("{why}, and no rule names it"), Some(control))
                }
                None => Judgement::without_rule(Verdict::Allow, "it commits nothing", Some(control)),
            }
        }
        None => Judgement::without_rule(unlisted, UNLISTED_CONTROL, Some(control)),
    };
    let mut judgements: Vec<_> = chord_rule.iter().map(|rule| Judgement::by_rule(rule, None)).collect();
    match reach(intent, target, screen.default, first_rule(focus, |rule| rule.typing).is_some()) {
        Reach::Controls(controls) => judgements.extend(controls.into_iter().map(of_control)),
        Reach::Dismissal => {
            let unlisted = Judgement::without_rule(unlisted, "no rule lists this key", None);
            judgements
                .push(by_window().or(chord_rule).map_or(unlisted, |rule| Judgement::by_rule(rule, None)));
        }
        Reach::Shortcut => {
            judgements.push(match chord_rule {
                Some(rule) => Judgement::by_rule(rule, None),
                None => Judgement::without_rule(
                    doubt,
                    "no rule lists this shortcut, which could activate any control",
                    None,
                ),
            });
            judgements.extend(by_window().map(|rule| Judgement::by_rule(rule, None)));
            // Toolkits let Enter and Space through to the focus with some modifiers down.
            if let Intent::Keys(Chord { key: Some(Key::ENTER | Key::SPACE), .. }) = intent {
                let reached = [focus, target.default_button.as_ref()].into_iter().flatten().map(of_control);
                judgements.extend(
                    reached
                        .filter(|judgement| judgement.rule.is_some() && judgement.verdict != Verdict::Allow),
                );
            }
        }
    }
    strictest(judgements)
}

fn on_known_screen(
    rules: &ScreenRules,
    layout: Layout,
    intent: &Intent,
    target: &Target,
    doubt: Verdict,
) -> Judgement {
    let control = Some(&target.control);
    let Some(screen) = rules.known.get(&target.window).map(toml::Spanned::get_ref) else {
        return Judgement::without_rule(doubt, "the screen is not recognised", control);
    };
    let mut own = screen.rules.iter().map(toml::Spanned::get_ref);
    match own.find(|rule| matches(rule, layout, intent, Some(&target.window), control)) {
        Some(rule) => Judgement::by_rule(rule, control),
        None => {
            let default = screen.default.map_or(doubt, |default| default.0);
            Judgement::without_rule(default, "no rule of this screen lists it", control)
        }
    }
}

fn strictest(judgements: Vec<Judgement>) -> Judgement {
    let demands =
        judgements.iter().filter_map(|judgement| judgement.rule.as_ref()?.reviewers.clone()).collect();
    // Among equals a rule stands, since it has the follow-ups and the outcome.
    let strictest = judgements
        .into_iter()
        .max_by_key(|judgement| (strictness(judgement.verdict), judgement.rule.is_some()));
    Judgement {
        demands,
        ..strictest.unwrap_or_else(|| Judgement::without_rule(Verdict::Allow, "it activates nothing", None))
    }
}
