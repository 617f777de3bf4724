//! Controls through UI Automation. A window is fetched level by level, since a grid's subtree can be endless.

use deskgate_helper_protocol::role;
use deskgate_windows::{MAX_TABLE_ROWS, Node, ROW};
use windows::Win32::Foundation::POINT;
use windows::Win32::System::Com::{CLSCTX_INPROC_SERVER, CoCreateInstance};
use windows::Win32::UI::Accessibility::*;
use windows::core::{BSTR, Result};

use crate::msaa::{self, state};
use crate::window::{Window, bounds};

const MAX_DEPTH: u32 = 60;
/// Besides its rows, a grid has headers and scroll bars.
const MAX_GRID_PARTS: usize = MAX_TABLE_ROWS + 10;
const PROPERTIES: [UIA_PROPERTY_ID; 13] = [
    UIA_GridRowCountPropertyId,
    UIA_ControlTypePropertyId,
    UIA_NamePropertyId,
    UIA_BoundingRectanglePropertyId,
    UIA_IsPasswordPropertyId,
    UIA_IsOffscreenPropertyId,
    UIA_HasKeyboardFocusPropertyId,
    UIA_IsValuePatternAvailablePropertyId,
    UIA_ValueValuePropertyId,
    UIA_ToggleToggleStatePropertyId,
    UIA_SelectionItemIsSelectedPropertyId,
    UIA_IsGridItemPatternAvailablePropertyId,
    UIA_LegacyIAccessibleStatePropertyId,
];

pub struct Automation {
    client: IUIAutomation,
    one: IUIAutomationCacheRequest,
    with_children: IUIAutomationCacheRequest,
}

impl Automation {
    /// It fails where there is no UI Automation, as under Wine 8.
    pub fn connect() -> Result<Self> {
        unsafe {
            let client: IUIAutomation = CoCreateInstance(&CUIAutomation, None, CLSCTX_INPROC_SERVER)?;
            let request = |scope| {
                let request = client.CreateCacheRequest()?;
                PROPERTIES.into_iter().try_for_each(|property| request.AddProperty(property))?;
                request.SetTreeScope(scope).map(|()| request)
            };
            let with_children = request(TreeScope(TreeScope_Element.0 | TreeScope_Children.0))?;
            Ok(Self { one: request(TreeScope_Element)?, with_children, client })
        }
    }

    pub fn window(&self, window: Window) -> Result<Node> {
        self.walk(&unsafe { self.client.ElementFromHandleBuildCache(window.0, &self.one) }?, 0)
    }

    fn walk(&self, element: &IUIAutomationElement, depth: u32) -> Result<Node> {
        let mut node = read(element, false)?;
        if node.is(&[role::TABLE]) {
            self.read_rows(element, &mut node)?;
        } else if depth < MAX_DEPTH
            && !node.is(&[role::BUTTON, role::LABEL, role::SCROLL_BAR])
            && !node.is_field()
        {
            for child in children(&unsafe { element.BuildUpdatedCache(&self.with_children) }?)? {
                node.children.push(self.walk(&child, depth + 1)?);
            }
        }
        Ok(node)
    }

    fn read_rows(&self, element: &IUIAutomationElement, grid: &mut Node) -> Result<()> {
        let walker = unsafe { self.client.ControlViewWalker() }?;
        let mut next = unsafe { walker.GetFirstChildElementBuildCache(element, &self.with_children) };
        while let Some(row) = if_any(next)? {
            if grid.children.len() == MAX_GRID_PARTS {
                grid.unread_rows = 1;
                break;
            }
            let cells = children(&row)?.iter().map(|cell| read(cell, false)).collect::<Result<_>>()?;
            grid.children.push(Node { children: cells, ..read(&row, true)? });
            next = unsafe { walker.GetNextSiblingElementBuildCache(&row, &self.with_children) };
        }
        Ok(())
    }

    /// The text or picture on a button is an element of its own, so the button is looked for above it.
    pub fn at(&self, x: i32, y: i32) -> Result<Node> {
        let mut element = unsafe { self.client.ElementFromPointBuildCache(POINT { x, y }, &self.one) }?;
        let (innermost, walker) = (read(&element, false)?, unsafe { self.client.ControlViewWalker() }?);
        for _ in (0..3).filter(|_| innermost.is(&[role::LABEL, role::ICON, role::OPAQUE, role::PANEL])) {
            let Ok(parent) = (unsafe { walker.GetParentElementBuildCache(&element, &self.one) }) else {
                break;
            };
            if let node = read(&parent, false)?
                && node.is(&[role::BUTTON, role::MENU_ITEM, role::LINK, role::TAB])
            {
                return Ok(node);
            }
            element = parent;
        }
        Ok(innermost)
    }

    pub fn focus(&self) -> Result<Node> {
        read(&unsafe { self.client.GetFocusedElementBuildCache(&self.one) }?, false)
    }
}

/// A null answer comes as an error with the code of success.
fn if_any<T>(answer: Result<T>) -> Result<Option<T>> {
    answer.map(Some).or_else(|error| if error.code().is_ok() { Ok(None) } else { Err(error) })
}

/// Those that were fetched with it.
fn children(element: &IUIAutomationElement) -> Result<Vec<IUIAutomationElement>> {
    let Some(children) = if_any(unsafe { element.GetCachedChildren() })? else { return Ok(Vec::new()) };
    (0..unsafe { children.Length() }?).map(|index| unsafe { children.GetElement(index) }).collect()
}

#[expect(non_upper_case_globals, reason = "Windows names them so")]
fn read(element: &IUIAutomationElement, is_in_table: bool) -> Result<Node> {
    let property = |id| unsafe { element.GetCachedPropertyValue(id) }.unwrap_or_default();
    let (is_set, number) =
        (|id| bool::try_from(&property(id)) == Ok(true), |id| i32::try_from(&property(id)).unwrap_or(0));
    let role = match unsafe { element.CachedControlType() }? {
        UIA_ButtonControlTypeId | UIA_SplitButtonControlTypeId => role::BUTTON,
        _ if is_set(UIA_IsPasswordPropertyId) => role::PASSWORD,
        UIA_HeaderItemControlTypeId => role::COLUMN_HEADER,
        UIA_DataItemControlTypeId | UIA_ListItemControlTypeId | UIA_CustomControlTypeId if is_in_table => ROW,
        UIA_CheckBoxControlTypeId => role::CHECK_BOX,
        _ if is_set(UIA_IsGridItemPatternAvailablePropertyId) => role::CELL,
        UIA_DataItemControlTypeId | UIA_ListItemControlTypeId | UIA_TreeItemControlTypeId => role::CELL,
        UIA_EditControlTypeId | UIA_DocumentControlTypeId
            if is_set(UIA_IsValuePatternAvailablePropertyId) =>
        {
            role::TEXT
        }
        UIA_TextControlTypeId => role::LABEL,
        UIA_RadioButtonControlTypeId => role::RADIO_BUTTON,
        UIA_ComboBoxControlTypeId => role::CHOICE,
        UIA_DataGridControlTypeId | UIA_TableControlTypeId | UIA_ListControlTypeId => role::TABLE,
        UIA_MenuItemControlTypeId => role::MENU_ITEM,
        UIA_MenuControlTypeId | UIA_MenuBarControlTypeId => role::MENU,
        UIA_HyperlinkControlTypeId => role::LINK,
        UIA_ImageControlTypeId => role::ICON,
        UIA_TabItemControlTypeId => role::TAB,
        UIA_TabControlTypeId => role::TAB_LIST,
        UIA_ScrollBarControlTypeId | UIA_ThumbControlTypeId => role::SCROLL_BAR,
        UIA_GroupControlTypeId
        | UIA_HeaderControlTypeId
        | UIA_TitleBarControlTypeId
        | UIA_StatusBarControlTypeId => role::PANEL,
        _ => role::OPAQUE,
    };
    let is_checked = number(UIA_ToggleToggleStatePropertyId) == ToggleState_On.0
        || is_set(UIA_SelectionItemIsSelectedPropertyId);
    let states = [
        (state::CHECKED, is_checked),
        (state::FOCUSED, is_set(UIA_HasKeyboardFocusPropertyId)),
        (state::INVISIBLE_OR_OFFSCREEN, is_set(UIA_IsOffscreenPropertyId)),
        (state::DEFAULT, number(UIA_LegacyIAccessibleStatePropertyId) & state::DEFAULT != 0),
    ];
    let states = states.into_iter().filter(|(_, holds)| *holds).map(|(bit, _)| bit).sum();
    let value = BSTR::try_from(&property(UIA_ValueValuePropertyId))
        .ok()
        .filter(|_| is_set(UIA_IsValuePatternAvailablePropertyId));
    let (name, area) =
        unsafe { (element.CachedName().unwrap_or_default(), element.CachedBoundingRectangle()?) };
    Ok(Node {
        row_count: number(UIA_GridRowCountPropertyId).max(0) as usize,
        ..msaa::node(role, &name.to_string(), value.map(|value| value.to_string()), bounds(area), states)
    })
}
