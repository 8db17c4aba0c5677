//! What a model is told about a call that was stopped before it had a result.

use itertools::{Itertools, chain};
use serde::Deserialize;

use super::History;
use crate::conversation::Call;
use crate::json::RawJson;
use crate::protocol::{Message, RUN_SCRIPT};

impl History {
    /// The result for a call that has none because of `cause`. `outcome` is what is known of any call.
    pub fn lacking_result(&self, call_id: &str, cause: &str, outcome: &str) -> Message {
        if let Some(result) = self.result_of_helper(call_id, cause) {
            return result;
        }
        let is_script = self
            .sent
            .get(call_id)
            .is_some_and(|call| call.name == RUN_SCRIPT);
        let is_its = |change: &Call| change.script.as_deref() == Some(call_id);
        let changes = is_script.then(|| self.report_of_changes(is_its));
        let more = chain(self.edit_of(call_id), changes).collect_vec();
        let mut words = chain([cause, outcome], more.iter().map(String::as_str));
        Message::failure(call_id, words.join(" "))
    }

    /// The changes that are `wanted`, each with what is known of its outcome.
    pub fn report_of_changes(&self, wanted: impl Fn(&Call) -> bool) -> String {
        let describe = |change: Call| match self.done.contains(&change.id) {
            true => format!("\n- {change} (done)"),
            false => format!("\n- {change} (it failed, or its outcome is unknown)"),
        };
        let changes = self.changes_after(0).into_iter().filter(wanted);
        match changes.map(describe).join("").as_str() {
            "" => "Nothing has been changed.".into(),
            list => format!("These changes were made, and must not be made twice:{list}"),
        }
    }

    pub(super) fn note_outcome(&mut self, call_id: &str, result: &RawJson) {
        #[derive(Deserialize)]
        struct Flag {
            #[serde(rename = "isError")]
            is_error: Option<bool>,
        }
        let has_succeeded = || {
            serde_json::from_str(result.text())
                .is_ok_and(|Flag { is_error }| is_error != Some(true))
        };
        if self.sent.get(call_id).is_some_and(|call| !call.read_only) && has_succeeded() {
            self.done.insert(call_id.into());
        }
    }
}
