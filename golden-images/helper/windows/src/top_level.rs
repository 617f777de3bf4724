//! What the windows on the desktop are, going by their classes and styles.

const CAPTION: u32 = 0x00c0_0000;
const DISABLED: u32 = 0x0800_0000;
/// An extended style: clicks pass through it.
const TRANSPARENT: u32 = 0x20;

#[derive(Clone, Debug, Default)]
pub struct TopLevel {
    /// Its own class and the one that it builds on, in small letters.
    pub classes: String,
    pub style: u32,
    pub extended_style: u32,
    pub process: u32,
}

impl TopLevel {
    fn is(&self, classes: &[&str]) -> bool {
        self.classes.split(' ').any(|class| classes.contains(&class))
    }

    /// Windows shows this picture of a window in its place while the application hangs.
    pub fn is_ghost(&self) -> bool {
        self.is(&["ghost"])
    }

    /// The desktop, the task bar, the Start menu or the lock screen.
    pub fn is_shell(&self) -> bool {
        self.is(&[
            "progman",
            "workerw",
            "shell_traywnd",
            "shell_secondarytraywnd",
            "windows.ui.core.corewindow",
        ])
    }

    /// Windows Forms, WPF and others draw a menu as a bare window that is never activated. The focus
    /// then stays where it was, while Enter or a letter picks an item.
    pub fn may_be_menu_of(&self, front: &Self) -> bool {
        // The last two are lists that belong to the field that has the focus.
        let harmless = ["tooltips_class32", "hintwindow", "sysshadow", "combolbox", "auto-suggest"];
        self.process == front.process
            && self.style & CAPTION != CAPTION
            && self.style & DISABLED == 0
            && self.extended_style & TRANSPARENT == 0
            && !harmless.iter().any(|class| self.classes.contains(class))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POPUP: u32 = 0x9600_0000;

    fn window(classes: &str, style: u32) -> TopLevel {
        TopLevel { classes: classes.into(), style, extended_style: 0, process: 7 }
    }

    #[test]
    fn a_bare_window_of_the_application_may_take_the_keys_and_a_tooltip_or_palette_may_not() {
        let form = window("windowsforms10.window.8.app.0.141b42a_r6_ad1", 0x16cf_0000);
        let drop_down = window("windowsforms10.window.20808.app.0.141b42a_r6_ad1", POPUP);
        assert!(drop_down.may_be_menu_of(&form));
        assert!(window("hwndwrapper[erp.exe;;5f2c]", POPUP).may_be_menu_of(&form));
        for other in [
            window("windowsforms10.tooltips_class32.app.0.141b42a_r6_ad1", POPUP),
            window("combolbox combolbox", POPUP),
            window("tpalette", POPUP | CAPTION),
            TopLevel { extended_style: TRANSPARENT, ..drop_down.clone() },
            TopLevel { process: 8, ..drop_down },
        ] {
            assert!(!other.may_be_menu_of(&form), "{other:?}");
        }
    }

    #[test]
    fn the_shell_and_a_ghost_are_not_the_application() {
        assert!(window("progman progman", 0).is_shell() && window("ghost ghost", 0).is_ghost());
        assert!(
            !window("ghostwriter ghostwriter", 0).is_ghost() && !window("tmainform tmainform", 0).is_shell()
        );
    }
}
