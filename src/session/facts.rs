//! What a turn tells the reader of a reply, so that it can tell a call from an answer.

use super::structured::StructuredAnswer;
use crate::llm::TurnFacts;
use crate::llm::text::names::bare_name;
use crate::mcp::Catalog;

pub struct StepFacts<'a> {
    pub words: &'a str,
    pub has_called_natively: bool,
    pub structured: Option<&'a StructuredAnswer<'a>>,
    pub catalog: &'a Catalog,
}

impl TurnFacts for StepFacts<'_> {
    fn words(&self) -> &str {
        self.words
    }

    fn has_called_natively(&self) -> bool {
        self.has_called_natively
    }

    fn fits_answer_schema(&self, text: &str) -> bool {
        self.structured.is_some_and(|answer| answer.fits(text))
    }

    fn only_reads(&self, tool: &str) -> bool {
        let tool = self.catalog.offered_as(bare_name(tool));
        tool.is_some_and(|tool| tool.definition.is_read_only())
    }
}
