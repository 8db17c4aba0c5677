//! `hobnob serve shell`: one tool, which runs a command.

use std::ffi::OsString;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ProgressNotificationParam};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer;
use crate::config::Config;
use crate::platform::job::{JobEnd, OutputPipe, describe_status};
use crate::platform::{self, Supervisor, clock};
use crate::text::Excerpt;

const MAX_SECONDS: f64 = 1_800.0;
/// For each of stdout and stderr, so that a model sees both uncut.
const MAX_OUTPUT: usize = 21_000;
const MAX_PROGRESS: usize = 3_000;
const PROGRESS_STEP: Duration = Duration::from_millis(100);
/// A silent command is reported at every this many steps, so that its host goes on waiting.
const STEPS_OF_SILENCE: u32 = 100;

#[derive(Clone)]
pub struct Shell {
    environment: Arc<[(String, OsString)]>,
    supervisor: Supervisor,
}

#[derive(Deserialize, JsonSchema)]
struct CommandArguments {
    /// Stderr comes back too, and long output is cut, so it needs no redirection or pipe for those
    command: String,
    /// Seconds after which it is stopped, at most 1800
    #[serde(default = "default_timeout")]
    timeout: f64,
}

fn default_timeout() -> f64 {
    120.0
}

#[tool_router]
impl Shell {
    /// Another host may give us its whole environment, so the keys are taken out here.
    pub fn new(config: &Config) -> Self {
        Self {
            environment: config.variables.without_secrets().into(),
            supervisor: Supervisor::default(),
        }
    }

    /// Run a shell command in the working folder, with no input. Gives its output and exit status. Nothing stays running afterwards.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = true,
        open_world_hint = true
    ))]
    async fn run_command(
        &self,
        Parameters(arguments): Parameters<CommandArguments>,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        answer(self.run(arguments, &context).await)
    }

    async fn run(
        &self,
        CommandArguments { command, timeout }: CommandArguments,
        context: &RequestContext<RoleServer>,
    ) -> Result<String> {
        ensure!(
            timeout > 0.0 && timeout <= MAX_SECONDS,
            "The timeout is in seconds, above 0 and at most {MAX_SECONDS}."
        );
        let mut command = platform::shell_command(None, &command);
        command.env_clear().envs(self.environment.iter().cloned());
        let [mut stdout, mut stderr] = [MAX_OUTPUT; 2].map(Excerpt::new);
        let unreported = Mutex::new(Excerpt::new(MAX_PROGRESS));
        let take = |pipe, bytes: &[u8]| {
            unreported.lock().push(bytes);
            match pipe {
                OutputPipe::Stdout => stdout.push(bytes),
                OutputPipe::Stderr => stderr.push(bytes),
            }
        };
        let reporting = report_progress(&unreported, context);
        let limited = clock::timeout(Duration::from_secs_f64(timeout), reporting);
        let stop = async { _ = context.ct.run_until_cancelled(limited).await };
        let end = self.supervisor.run_job(command, stop, take).await;
        let JobEnd {
            status,
            left_processes,
        } = end.context("The command could not be started")?;
        let mut text = match status {
            Some(status) => describe_status(status),
            None if context.ct.is_cancelled() => "The command was cancelled.".into(),
            None => format!("The command timed out after {timeout} s, and was stopped."),
        };
        if status.is_some() && left_processes {
            text += " What it left running in the background was ended.";
        }
        for (name, output) in [("stdout", stdout), ("stderr", stderr)] {
            if !output.is_empty() {
                text += &format!("\n[{name}]\n{}", output.to_string().trim_end_matches('\n'));
            }
        }
        if !status.is_some_and(|status| status.success()) {
            bail!(text);
        }
        Ok(text)
    }
}

#[tool_handler(name = "hobnob-shell")]
impl ServerHandler for Shell {}

/// Sends what has been printed since the last step. It never ends.
async fn report_progress(unreported: &Mutex<Excerpt>, context: &RequestContext<RoleServer>) {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    for step in 1.. {
        tokio::time::sleep(PROGRESS_STEP).await;
        let output = mem::replace(&mut *unreported.lock(), Excerpt::new(MAX_PROGRESS));
        if !output.is_empty() || step % STEPS_OF_SILENCE == 0 {
            let seconds = (PROGRESS_STEP * step).as_secs_f64();
            let mut progress = ProgressNotificationParam::new(token.clone(), seconds);
            progress.message = (!output.is_empty()).then(|| output.to_string());
            let _ = context.peer.notify_progress(progress).await;
        }
    }
}
