//! Nearly every test here drives the real binary. Those under `real` need other programs, and `.ci/real` runs them.

mod approval;
mod bundled;
mod chat;
mod config;
#[cfg(unix)]
mod consent;
mod context_window;
mod conversations;
#[cfg(unix)]
mod daily;
mod docs;
mod exit_status;
mod extensions;
mod faults;
mod host;
mod imports;
mod layers;
mod mcp;
mod models;
#[cfg(unix)]
mod oauth;
mod providers;
#[cfg(target_os = "linux")]
mod real;
mod refusals;
mod resuming;
mod run_script;
mod safety;
mod scripts;
mod secrets;
mod skills;
mod support;
#[cfg(unix)]
mod terminal;
#[cfg(unix)]
mod trust;
mod unrun_calls;
#[cfg(target_os = "linux")]
mod upgrade;
mod web_servers;
mod workbench;
mod written_calls;
