//! Holding an answer to a JSON Schema.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::json::{Checker, Faults, Fit};
use crate::llm::loose_json::{self, without_fence};
use crate::text::foreign;

/// How often a model is asked again for an answer that fits.
const MAX_CORRECTIONS: usize = 3;

/// The schema of one turn's answer, and the tries at it.
pub struct StructuredAnswer<'a> {
    schema: &'a Value,
    checker: Checker,
    corrections: usize,
}

/// What a reply is worth as an answer.
pub enum Judgement {
    /// The JSON alone, on one line.
    Fits(String),
    /// What to tell the model.
    AskAgain(String),
}

impl<'a> StructuredAnswer<'a> {
    pub fn new(schema: &'a Value) -> Self {
        Self {
            schema,
            checker: Checker::default(),
            corrections: 0,
        }
    }

    /// What follows the user's question.
    pub fn instruction(&self) -> String {
        format!(
            "Give your final answer as JSON alone, which fits this JSON Schema:\n{}",
            self.schema
        )
    }

    /// The schema, where the endpoint should enforce it. Local servers do that with a grammar, under which a
    /// model cannot call a tool. So with tools on offer, it waits until the model has tried to answer.
    pub fn enforced(&self, tool_count: usize) -> Option<&'a Value> {
        (tool_count == 0 || self.corrections > 0).then_some(self.schema)
    }

    pub fn fits(&self, reply: &str) -> bool {
        json_in(reply).is_some_and(|value| self.checker.check(self.schema, &value) == Fit::Fits)
    }

    /// Fails once the model has had all its tries.
    pub fn judge(&mut self, reply: &str) -> Result<Judgement> {
        let checked = json_in(reply).map(|value| (self.checker.check(self.schema, &value), value));
        let fault = match checked {
            Some((Fit::Fits, value)) => {
                return Ok(Judgement::Fits(foreign::escape(&value.to_string())));
            }
            Some((Fit::Misfit(Faults(faults)), _)) => faults,
            Some((Fit::Uncheckable, _)) => {
                bail!("the answer is too complex to be checked against the schema.")
            }
            None => "it is not JSON alone".into(),
        };
        self.corrections += 1;
        if self.corrections > MAX_CORRECTIONS {
            bail!(
                "the model gave no answer that fits the schema, in {} tries. The last fault was: {fault}",
                self.corrections
            );
        }
        Ok(Judgement::AskAgain(format!(
            "That does not fit the schema: {fault}\nAnswer again, with JSON alone."
        )))
    }
}

/// The reply as JSON, which may be in a block of code. Words beside it could say that it is only an example.
fn json_in(reply: &str) -> Option<Value> {
    loose_json::parse(without_fence(reply.trim()))
}
