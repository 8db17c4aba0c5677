//! Tools and thinking that travel as plain text.
//!
//! Where an endpoint takes no tools, [`prompt`] describes them and writes the history's calls and results
//! as text. On any endpoint, a server may pass on what the model wrote without parsing it: [`thinking`] and
//! [`calls`] then take the thinking and the calls out of the stream, so that neither is shown as the answer.
//! An [`attempt`] at a call, in one of the [`forms`], gets its [`verdict`] from where it stands, and from whether the
//! model may be quoting its [`sources`].

pub mod attempt;
pub mod calls;
mod code;
pub mod forms;
pub mod names;
pub mod prompt;
pub mod sources;
pub mod thinking;
pub mod verdict;

/// The start of the sentence that tells the user of the change.
pub const NOW_IN_TEXT: &str =
    "Tools are now described in the system prompt, and calls are read from the reply";
