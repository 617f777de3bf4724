//! Sharing out something scarce, so that no caller takes it all, and no role takes another's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use deskgate_api::Role;
use deskgate_store::Identity;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Problem;

const RETRY_AFTER_SECONDS: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Group {
    Agents,
    ReviewersAndAdmins,
    Operators,
    Auditors,
}

/// Whom a call is counted against. Signing in again makes no new one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    group: Group,
    role: &'static str,
    team: String,
    name: String,
}

impl From<&Identity> for Holder {
    fn from(Identity { role, team, principal, session, .. }: &Identity) -> Self {
        let group = match role {
            Role::Agent => Group::Agents,
            Role::Reviewer | Role::Admin => Group::ReviewersAndAdmins,
            Role::Operator => Group::Operators,
            Role::Auditor => Group::Auditors,
        };
        Self {
            group,
            role: role.as_str(),
            team: team.clone(),
            name: session.as_ref().unwrap_or(principal).clone(),
        }
    }
}

/// A part of a quota, which is given back when it is dropped.
pub type Share = [OwnedSemaphorePermit; 2];

/// A semaphore for each key, for as long as someone holds it or waits for it.
struct Semaphores<K> {
    size: usize,
    used: Mutex<BTreeMap<K, Weak<Semaphore>>>,
}

impl<K: Ord + Clone> Semaphores<K> {
    const fn new(size: usize) -> Self {
        Self { size, used: Mutex::new(BTreeMap::new()) }
    }

    fn of(&self, key: &K) -> Arc<Semaphore> {
        let mut used = self.used.lock().expect("no holder panics");
        used.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let fresh = Arc::new(Semaphore::new(self.size));
            used.retain(|_, semaphore| semaphore.strong_count() > 0);
            used.insert(key.clone(), Arc::downgrade(&fresh));
            fresh
        })
    }
}

pub struct Quota {
    /// What there can be too many of.
    what: &'static str,
    holders: Semaphores<Holder>,
    groups: Semaphores<Group>,
}

impl Quota {
    pub const fn new(what: &'static str, per_holder: usize, per_group: usize) -> Self {
        Self { what, holders: Semaphores::new(per_holder), groups: Semaphores::new(per_group) }
    }

    /// Waits in line, first behind the holder's own calls, so that those cannot fill the group's line.
    pub async fn take(&self, holder: &Holder, amount: usize, patience: Duration) -> Result<Share, Problem> {
        let (amount, deadline) =
            (amount.min(self.holders.size) as u32, tokio::time::Instant::now() + patience);
        let wait = async |semaphore: Arc<Semaphore>| match semaphore.clone().try_acquire_many_owned(amount) {
            Ok(permit) => Some(permit),
            Err(_) if patience.is_zero() => None,
            Err(_) => {
                tokio::time::timeout_at(deadline, semaphore.acquire_many_owned(amount)).await.ok()?.ok()
            }
        };
        let Some(own) = wait(self.holders.of(holder)).await else {
            let detail = format!("this token has too many {}", self.what);
            return Err(Problem::too_many(detail).retry_after(RETRY_AFTER_SECONDS));
        };
        match wait(self.groups.of(&holder.group)).await {
            Some(shared) => Ok([own, shared]),
            None => Err(Problem::unavailable(format!("this host has too many {}", self.what))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_holder_takes_all_and_no_group_takes_anothers() {
        let quota = Quota::new("things", 2, 3);
        let take = async |role, name: &str, amount| {
            let (principal, team) = (name.into(), "a".into());
            let identity = Identity { role, principal, team, profiles: Vec::new(), session: None };
            quota.take(&Holder::from(&identity), amount, Duration::ZERO).await.map_err(|why| why.to_string())
        };
        let first = take(Role::Auditor, "ann", 2).await.unwrap();
        assert_eq!(take(Role::Auditor, "ann", 1).await.unwrap_err(), "this token has too many things");
        let _second = take(Role::Auditor, "bob", 1).await.unwrap();
        assert_eq!(take(Role::Auditor, "cy", 1).await.unwrap_err(), "this host has too many things");
        assert!(take(Role::Reviewer, "ann", 2).await.is_ok());
        drop(first);
        assert!(take(Role::Auditor, "cy", 2).await.is_ok());
    }
}
