//! The commands for the author of a server. The chat works around a server's faults, and these name them.
//!
//! [`check`] reads what a server offers, and calls no tool. [`test`] runs tests that a person has written, and
//! [`replay`] those that a conversation has recorded. Both take a server's [`answer`] in one form, and give one
//! kind of [`report`]. A [`tap`] records what another host does with a server, and [`hosts`]
//! knows what some of them would do.

mod answer;
pub mod check;
mod definitions;
pub mod hosts;
pub mod replay;
mod report;
pub mod tap;
pub mod test;

pub use check::finding::{Finding, Severity};
pub use check::{CheckOptions, Checkup};
pub use replay::ReplayOptions;
pub use report::{Case, Report, Verdict};
