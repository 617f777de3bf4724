//! Fits a profile to the ERP account that a session has leased.

use super::{Account, Profile};

const USER: &str = "${user}";

impl Profile {
    pub fn pool(&self) -> &[Account] {
        self.accounts.as_ref().map_or(&[], |accounts| &accounts.get_ref().pool)
    }

    /// Gives a copy with this account's password, and its name in place of `${user}`.
    pub fn for_account(&self, account: &Account) -> Self {
        let (mut profile, user) = (self.clone(), &account.user.0);
        let name = self.accounts.iter().map(|accounts| accounts.get_ref().secret.0.clone());
        profile.secrets.extend(name.map(|name| (name, account.password.clone())));
        let mut texts = Vec::new();
        let logged_in = profile.warm.iter_mut().flat_map(|warm| &mut warm.get_mut().logged_in);
        let refresh = logged_in.flat_map(|logged_in| &mut logged_in.refresh);
        for step in profile.setup.iter_mut().chain(&mut profile.teardown).chain(refresh) {
            step.get_mut().fill(&mut |name| (name == "user").then_some(user));
        }
        texts
            .extend(profile.sql.as_mut().and_then(|sql| sql.get_mut().user.as_mut()).map(|user| &mut user.0));
        let mut requests: Vec<_> =
            profile.broker.put.iter_mut().map(|put| &mut put.get_mut().request).collect();
        for credential in profile.broker.credentials.values_mut().map(toml::Spanned::get_mut) {
            requests.push(&mut credential.request);
            if let Some(logout) = &mut credential.logout {
                texts.extend(logout.headers.values_mut().chain([&mut logout.path, &mut logout.body]));
            }
        }
        texts.into_iter().for_each(|text| *text = text.replace(USER, user));
        for pattern in
            requests.into_iter().flat_map(|request| request.when.values_mut()).flat_map(|any| &mut any.0)
        {
            let Ok(filled) = pattern.as_str().replace(USER, user).parse();
            *pattern = filled;
        }
        profile
    }

    /// How many logins of one account may fail in a row before the profile stops.
    pub fn failed_logins(&self) -> Option<u32> {
        // A pool that logs in by itself would go on until the ERP locked the account.
        let is_guarded = self.accounts.is_some() || self.logged_in().is_some();
        self.limits.failed_logins.map(|limit| limit.0).or(is_guarded.then_some(2))
    }
}
