//! What has been found out about objects. An object's id is never used again.

use std::cell::RefCell;
use std::collections::HashMap;

use super::node::Node;

pub struct Memo<T>(RefCell<HashMap<u64, T>>);

impl<T: Clone> Memo<T> {
    const MAX_ENTRIES: usize = 20_000;

    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn get(&self, node: &Node) -> Option<T> {
        self.0.borrow().get(&node.id()).cloned()
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    pub fn set(&self, node: &Node, value: T) {
        let mut entries = self.0.borrow_mut();
        if entries.len() >= Self::MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(node.id(), value);
    }
}
