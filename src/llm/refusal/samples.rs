//! Checks the rules against real providers' errors, and that each phrase of a rule is needed by one of them.

use std::sync::Arc;

use reqwest::header::HeaderMap;
use serde_json::json;

use super::amend::RefusedRequest;
use super::wording::audit;
use crate::config::{Api, Caching, Dialect, LaterTools, Profile, Tuning};
use crate::llm::encoder::{Encoded, Encoder};
use crate::llm::images::{ImageFacts, Suspects};
use crate::llm::wire::Target;
use crate::llm::{ModelError, Remedy, Request};
use crate::protocol::{Message, ToolSpec};

const TABLE: &str = include_str!("../../../tests/fixtures/refusals.txt");

/// One row of the table, with the request that it answers.
struct RefusalSample {
    status: u16,
    expected: &'static str,
    body: &'static str,
    variant: &'static str,
    profile: Profile,
    tools: Arc<[ToolSpec]>,
}

fn samples() -> Vec<(RefusalSample, Encoded)> {
    let is_row = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let prepare = |row| {
        let sample = RefusalSample::parse(row);
        let mut sent =
            sample.with_request(|request, target| Encoder::default().encode(request, target));
        let image = |longest_side: usize| ImageFacts {
            digest: longest_side.to_string(),
            longest_side,
        };
        sent.images = [10, 20, 30, 9000].map(image).into();
        (sample, sent)
    };
    TABLE.lines().filter(is_row).map(prepare).collect()
}

impl RefusalSample {
    fn parse(row: &'static str) -> Self {
        let columns: Vec<_> = row.splitn(5, " | ").collect();
        let [provider, source, answer, expected, body] = columns[..] else {
            panic!("a row has five columns: {row}");
        };
        assert!(!provider.is_empty() && !source.is_empty(), "{row}");
        let (status, variant) = answer.split_once(' ').unwrap_or((answer, ""));
        let mut profile = Profile {
            max_tools: usize::MAX,
            ..Profile::default()
        };
        profile.caching = Caching::Marked;
        let mut tool_count = 5;
        match variant {
            "responses" => profile.api = Api::Responses,
            "messages" | "no thinking" => profile.api = Api::Messages,
            "later tools" => profile.later_tools = LaterTools::Deferred,
            "plain schemas" => profile.schemas = Dialect::Plain,
            "no tools" => tool_count = 0,
            "many tools" => tool_count = 130,
            "" | "answer schema" | "named api" => {}
            _ => panic!("no such request: {row}"),
        }
        let tool = |index| ToolSpec {
            name: format!("tool{index}"),
            description: String::new(),
            schema: json!({}),
        };
        Self {
            status: status.parse().unwrap(),
            expected,
            body,
            variant,
            profile,
            tools: (0..tool_count).map(tool).collect(),
        }
    }

    fn with_request<T>(&self, work: impl FnOnce(Request, &Target) -> T) -> T {
        let schema = json!({});
        let messages = [Message::failure("call", "No.").into()];
        let mut request = Request::plain("Be brief.", &messages, None);
        request.tools = &self.tools;
        request.answer_schema = (self.variant == "answer schema").then_some(&schema);
        let effort = if self.variant == "no thinking" {
            "none"
        } else {
            "minimal"
        };
        let tuning = Tuning {
            temperature: Some(0.5),
            max_tokens: Some(200_000),
            reasoning: Some(effort.into()),
            ..Tuning::default()
        };
        let mut target = Target::new("m", "m", &self.profile, &tuning);
        target.conversation = Some("c");
        target.answer_schema = request.answer_schema;
        target.is_api_named = self.variant == "named api";
        work(request, &target)
    }

    /// What comes of the error if it is given for every try, in the table's notation.
    fn outcome(&self, sent: &Encoded) -> String {
        let first = match self.status {
            200 => ModelError::in_stream(&serde_json::from_str(self.body).unwrap()),
            status => ModelError::from_response(status, &HeaderMap::new(), self.body),
        };
        let error = first.repeating(&first).unwrap_or(first);
        let amendment = self.with_request(|request, target| {
            let refusal = RefusedRequest {
                error: &error,
                request,
                sent,
                target,
            };
            refusal.amendment(&mut Suspects::default())
        });
        let number = |number: Option<usize>| number.map_or("?".into(), |known| known.to_string());
        let mut parts = vec![match error.kind {
            Remedy::Transient { wait: None } => "Transient".into(),
            Remedy::Transient { wait: Some(wait) } => format!("Transient {wait:?}"),
            Remedy::Overflow {
                window,
                prompt_tokens,
            } => format!("Overflow {}/{}", number(prompt_tokens), number(window)),
            kind => format!("{kind:?}"),
        }];
        parts.extend(amendment.map(|amendment| amendment.words));
        if error.is_passing() && matches!(error.kind, Remedy::Refused | Remedy::Overflow { .. }) {
            parts.push("passing".into());
        }
        if error.is_unknown_path() {
            parts.push("wrong address".into());
        }
        parts.join("; ")
    }

    /// Each part of the expected outcome is the start of that part of the real one.
    fn holds(&self, sent: &Encoded) -> bool {
        let outcome = self.outcome(sent);
        let real: Vec<_> = outcome.split("; ").collect();
        let expected: Vec<_> = self.expected.split("; ").collect();
        let starts_alike = |(real, expected): (&&str, &&str)| real.starts_with(expected);
        real[0] == expected[0]
            && real.len() == expected.len()
            && real.iter().zip(&expected).all(starts_alike)
    }
}

#[test]
fn each_sample_has_its_outcome() {
    let wrong: Vec<_> = samples()
        .iter()
        .filter(|(sample, sent)| !sample.holds(sent))
        .map(|(sample, sent)| format!("{} <- {}", sample.outcome(sent), sample.body))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_phrase_is_needed_by_a_sample() {
    let mut samples = samples();
    samples.retain(|(sample, sent)| sample.holds(sent));
    let sought = audit::SOUGHT.take();
    let is_needless = |phrase: &&audit::Phrase| {
        audit::LEFT_OUT.set(Some(audit::Phrase::clone(phrase)));
        samples.iter().all(|(sample, sent)| sample.holds(sent))
    };
    let needless: Vec<_> = sought.iter().filter(is_needless).collect();
    assert!(needless.is_empty(), "no sample needs {needless:#?}");

    // A phrase in a branch that no sample takes was never sought.
    let literal = crate::text::pattern(r#""([a-z][a-z0-9 ]*)""#);
    let rules = [include_str!("kind.rs"), include_str!("amend.rs")].concat();
    for found in literal.captures_iter(&rules) {
        let words = &found[1];
        let is_sought = sought.iter().any(|phrase| phrase.words == words);
        assert!(
            is_sought || ["reasoning", "none"].contains(&words),
            "no sample has {words}"
        );
    }
}
