//! The turn: ask the model, approve, call, repeat. It never prints, and asks only through questions.
//!
//! [`Agent`] takes the operations on one conversation. Asking starts a [`turn`], which takes steering and
//! cancellation from the [`Inbox`]. Before each request, [`offer`] chooses the tools, [`system`] writes the
//! system prompt, and [`compaction`] keeps the whole within the window, by the sizes in [`estimate`].
//! [`request`] sends it and logs each attempt, and [`results`] turns each call's outcome into a message.

mod breakdown;
mod compaction;
pub mod estimate;
mod facts;
mod inbox;
mod input;
mod offer;
mod operations;
mod own_words;
mod repeats;
mod request;
mod results;
mod sampling;
mod state;
mod structured;
mod summary;
mod system;
mod turn;

pub use breakdown::Breakdown;
pub use inbox::Inbox;
pub use input::{Input, InputReader, MAX_ATTACHMENT};
pub use operations::Agent;
pub use state::Setup;
