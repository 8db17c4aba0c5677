//! A conversation is an append-only log, and the log is its only state.
//!
//! [`Conversation`] is the one that is in use. Each [`record`] that it is given goes both to the [`history`],
//! from which the next request is made, and to the file. [`store`] is the folder of such files, and
//! [`trace`] reads one back as a report. A file of an earlier version gets an [`upgrade`] when it is added to.
//! The [`briefing`] keeps the front of a request the same from one request to the next.

mod briefing;
mod current;
mod cut;
mod fork;
mod history;
mod ledger;
mod loaded_skills;
pub mod log;
mod pieces;
pub mod record;
mod search;
pub mod store;
pub mod trace;
pub mod upgrade;

pub use briefing::{Addendum, Briefing, Topics};
pub use current::Conversation;
pub use cut::MAX_RESULT;
pub use history::{History, PastTurn, UNKNOWN_OUTCOME};
pub use ledger::{Charge, Destination};
pub use record::{Call, Contents, FORMAT, Line, Record, References, Sample, Source};
pub use search::Query;
pub use store::{Beginning, Saved};
pub use trace::{Extent, Trace};
