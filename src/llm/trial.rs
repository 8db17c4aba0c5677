//! The changes that a request is being tried with.
//!
//! An error may have another cause than the one that its words suggest. So a change reaches the model's
//! profile only once a request has succeeded with it, and dropping a [`Trial`] undoes all that it tried.

use std::sync::Arc;

use super::Remedy;
use super::images::Suspects;
use super::refusal::amend::{Amendment, RefusedRequest};
use crate::config::Profile;

/// Every amendment makes the profile stricter, so this only bounds an endpoint that refuses everything.
const MAX_CHANGES: usize = 24;

/// The changes in the order in which they were made.
#[derive(Default)]
pub struct Trial(Vec<Change>);

struct Change {
    apply: Box<dyn Fn(&mut Profile) + Send + Sync>,
    lifetime: Lifetime,
}

#[derive(Clone, Copy, PartialEq)]
enum Lifetime {
    /// The cause may be gone by the next request, as a lack of credit may.
    OneRequest,
    RestOfRun,
}

impl Trial {
    /// Takes what a refusal teaches. If the request should go again as it is, returns what to tell the user.
    pub fn amend(&mut self, refusal: &RefusedRequest, suspects: &mut Suspects) -> Option<String> {
        let (lifetime, outlook) = if refusal.error.is_passing() {
            (Lifetime::OneRequest, "is for this request only")
        } else {
            (Lifetime::RestOfRun, "stays only if the request succeeds")
        };
        if let Remedy::Overflow {
            window: Some(window),
            ..
        } = refusal.error.kind
        {
            let apply = Box::new(move |profile: &mut Profile| {
                profile.window = profile.window.into_iter().chain([window]).min();
            });
            self.0.push(Change { apply, lifetime });
        }
        if self.0.len() >= MAX_CHANGES {
            return None;
        }
        let Amendment { words, apply } = refusal.amendment(suspects)?;
        self.0.push(Change { apply, lifetime });
        let cause = &refusal.error.message;
        Some(format!("{words}, because {cause}\nThis change {outlook}."))
    }

    /// `profile` with all the changes, for the next try.
    pub fn applied_to(&self, mut profile: Arc<Profile>) -> Arc<Profile> {
        for change in &self.0 {
            (change.apply)(Arc::make_mut(&mut profile));
        }
        profile
    }

    /// Makes the changes that last, since a request has succeeded with them.
    pub fn keep(self, profile: &mut Profile) {
        for change in self.0 {
            if change.lifetime == Lifetime::RestOfRun {
                (change.apply)(profile);
            }
        }
    }

    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}
