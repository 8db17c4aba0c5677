//! A small process that ends the host's children, even when the host was killed and could not.
//!
//! It holds a pipe from the host and nothing else. The pipe's end means that the host is gone, and with it
//! the children's input. So the host exits at once, and they still get time to flush.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::{
    Pid, Signal, getpgid, kill_process, kill_process_group, test_kill_process_group,
};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::child::{ExitReport, Pipes};
use super::{os, own_program};
use crate::text::random_token;

/// The argument that makes the program run [`run`].
pub const COMMAND: &str = "__watch";
const GRACE: Duration = Duration::from_secs(1);
const TAG_VARIABLE: &str = "HOBNOB_CHILD";

/// A child and its descendants, which are ended together.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Family {
    leader: u32,
    tag: String,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Watch(Family),
    Stop(Family),
}

/// The host's end of the pipe to the watcher, which starts with the first child.
#[derive(Clone, Default)]
pub struct Supervisor(Arc<Mutex<Option<PipeWriter>>>);

impl Supervisor {
    pub(super) fn start(&self, command: Command, report: ExitReport) -> io::Result<Pipes> {
        let (mut child, family) = self.start_family(command)?;
        let (stdin, stdout) = (child.stdin().take(), child.stdout().take());
        let pipes = (stdin, stdout, child.stderr().take());
        let supervisor = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = child.inner_mut().wait() => {}
                () = report.closed() => {}
            }
            supervisor.send(&Order::Stop(family));
            report.send_replace(child.inner_mut().wait().await.ok());
        });
        Ok(pipes)
    }

    pub(super) fn start_job(&self, command: Command) -> io::Result<Job> {
        let (child, family) = self.start_family(command)?;
        let supervisor = self.clone();
        Ok(Job {
            child,
            family,
            supervisor,
        })
    }

    /// A session of its own keeps it from the terminal. In ours, `bash -i` or a question for a password would be
    /// stopped in silence.
    fn start_family(&self, mut command: Command) -> io::Result<(Box<dyn ChildWrapper>, Family)> {
        self.start_watcher()?;
        let tag = random_token();
        command.env(TAG_VARIABLE, &tag);
        // A session takes a fork, which costs 0.7 ms more for each server. With no terminal, a group will do.
        let child = if File::open("/dev/tty").is_ok() {
            CommandWrap::from(command).wrap(ProcessSession).spawn()?
        } else {
            os::detach(&mut command);
            CommandWrap::from(command).spawn()?
        };
        let leader = child.id().ok_or(io::ErrorKind::BrokenPipe)?;
        let family = Family { leader, tag };
        self.send(&Order::Watch(family.clone()));
        Ok((child, family))
    }

    fn start_watcher(&self) -> io::Result<()> {
        let mut pipe = self.0.lock();
        if pipe.is_none() {
            let (orders, writer) = io::pipe()?;
            let mut command = Command::new(own_program()?);
            os::detach(&mut command);
            // An enclosing host must not take our watcher for a stray.
            command.env_remove(TAG_VARIABLE);
            command.stdout(Stdio::null()).stderr(Stdio::null());
            command.arg(COMMAND).stdin(orders).spawn()?;
            *pipe = Some(writer);
        }
        Ok(())
    }

    fn send(&self, order: &Order) {
        let mut pipe = self.0.lock();
        if let (Some(pipe), Ok(line)) = (pipe.as_mut(), serde_json::to_string(order))
            && let Err(error) = pipe.write_all(format!("{line}\n").as_bytes())
        {
            tracing::warn!("the watcher is gone: {error}");
        }
    }
}

/// A command that is running. Dropping it asks it to end, and has the watcher see to that.
pub struct Job {
    pub child: Box<dyn ChildWrapper>,
    family: Family,
    supervisor: Supervisor,
}

impl Job {
    /// Ends all that is left of it, and returns whether anything was.
    pub async fn end(mut self) -> bool {
        let was_alive = self.family.is_alive();
        if was_alive {
            self.family.signal(Signal::TERM);
            // Until it is waited for, the leader counts as alive.
            let reaping = timeout(2 * GRACE, self.child.inner_mut().wait());
            let _ = tokio::join!(reaping, self.family.stop_with(&[Signal::KILL]));
        }
        was_alive
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let (Ok(None), Some(group)) =
            (self.child.inner_mut().try_wait(), pid(self.family.leader))
        {
            let _ = kill_process_group(group, Signal::TERM);
        }
        self.supervisor.send(&Order::Stop(self.family.clone()));
    }
}

pub async fn run() -> io::Result<()> {
    // Listening for these signals is enough to survive them. `pkill hobnob` reaches this process too.
    let _signals = (os::termination()?, os::Interrupts::listen()?);
    let mut watched = Vec::new();
    let mut stopping = JoinSet::new();
    let mut orders = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = orders.next_line().await {
        match serde_json::from_str(&line) {
            Ok(Order::Watch(family)) => watched.push(family),
            Ok(Order::Stop(family)) => {
                watched.retain(|other| *other != family);
                stopping.spawn(stop(family));
            }
            Err(_) => {}
        }
    }
    for family in watched {
        stopping.spawn(stop(family));
    }
    stopping.join_all().await;
    Ok(())
}

async fn stop(family: Family) {
    family.stop_with(&[Signal::TERM, Signal::KILL]).await;
}

impl Family {
    fn is_alive(&self) -> bool {
        let has_group =
            pid(self.leader).is_some_and(|group| test_kill_process_group(group).is_ok());
        has_group || tagged(self).next().is_some()
    }

    fn signal(&self, signal: Signal) {
        let Some(group) = pid(self.leader) else {
            return;
        };
        let _ = kill_process_group(group, signal);
        for stray in tagged(self).filter(|process| getpgid(Some(*process)) != Ok(group)) {
            let _ = kill_process(stray, signal);
        }
    }

    /// Before each of the signals, it has time to end by itself.
    async fn stop_with(&self, signals: &[Signal]) {
        for signal in signals {
            let deadline = Instant::now() + GRACE;
            while Instant::now() < deadline {
                sleep(Duration::from_millis(50)).await;
                if !self.is_alive() {
                    return;
                }
            }
            self.signal(*signal);
        }
    }
}

fn pid(number: u32) -> Option<Pid> {
    Pid::from_raw(number.try_into().ok().filter(|number| *number > 1)?)
}

/// Descendants that left the process group still carry the family's tag in their environment. Only Linux shows it.
fn tagged(family: &Family) -> impl Iterator<Item = Pid> {
    let tag = format!("{TAG_VARIABLE}={}", family.tag);
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(move |entry| {
        let process = pid(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = std::fs::read(entry.path().join("environ")).ok()?;
        let mut variables = environment.split(|byte| *byte == 0);
        variables.any(|it| it == tag.as_bytes()).then_some(process)
    })
}
