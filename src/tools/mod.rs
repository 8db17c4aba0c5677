//! What stands between a call as it was asked for and the tool that runs it.

pub mod mend;
