//! Nearly every test here drives the real binary. Those under `real` need other programs, and `.ci/real` runs them.

mod agents;
mod approval;
#[cfg(unix)]
mod approval_answers;
mod architecture;
mod argument_rules;
#[cfg(unix)]
mod attachments;
mod broken_replies;
mod budgets;
mod bundled;
mod caching;
mod chat;
#[cfg(unix)]
mod commands;
#[cfg(unix)]
mod completion;
mod config;
#[cfg(unix)]
mod consent;
mod context_window;
mod conversations;
mod docs;
#[cfg(unix)]
mod editing;
mod exit_status;
mod folder_config;
mod forks;
mod helpers;
#[cfg(unix)]
mod launchers;
mod mcp;
mod mcp_extensions;
mod models;
mod networks;
mod notes;
#[cfg(unix)]
mod oauth;
#[cfg(unix)]
mod pictures;
mod projects;
mod providers;
#[cfg(target_os = "linux")]
mod real;
mod refusals;
mod registry;
mod remembered_servers;
mod resuming;
mod run_script;
mod secrets;
mod server_faults;
mod server_lists;
mod sessions;
mod skills;
#[cfg(unix)]
mod steering;
mod structured_answers;
mod support;
#[cfg(unix)]
mod tap;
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
