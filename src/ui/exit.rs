//! The ways out on which no destructor runs: a signal, a panic, and a reader that has gone away.
//!
//! Ctrl-Z is seen to here too, since it also leaves the terminal to a shell.
//!
//! The watcher ends the servers however we leave, so only the log and the terminal need tidying.

use std::convert::Infallible;
use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::live::LiveRows;
use super::{Screen, Stream};
use crate::host::flush_all;
use crate::platform::{self, Interrupts, Suspensions, Terminal};

/// How long a write may block before Ctrl-C stops waiting for it.
const PATIENCE: Duration = Duration::from_millis(500);
const INTERRUPTED: i32 = 130;

/// Counts the starts and the ends of writes, so it is odd during one.
static WRITES: AtomicUsize = AtomicUsize::new(0);

/// Runs a write to stdout or stderr, which blocks for as long as its reader does not read.
pub fn blocking_write<T>(write: impl FnOnce() -> T) -> T {
    WRITES.fetch_add(1, Relaxed);
    let outcome = write();
    WRITES.fetch_add(1, Relaxed);
    outcome
}

/// Ends the process now.
pub fn leave(status: i32, terminal: Option<&Terminal>) -> ! {
    flush_all();
    if let Some(terminal) = terminal {
        terminal.restore();
    }
    std::process::exit(status)
}

/// Sees to SIGTERM, SIGHUP and panics from now on. `farewell` undoes what the line editor may have set.
///
/// The signals have a thread of their own, because the main one may be blocked in a write.
pub fn install(screen: &Screen, farewell: &'static str) -> Result<()> {
    let (terminal, live) = (screen.terminal.clone(), screen.live.clone());
    let is_rich = screen.is_rich(Stream::Err);
    let release = move || {
        if let Some(terminal) = &terminal {
            terminal.restore();
            if !is_writing(WRITES.load(Relaxed)) {
                let _ = writeln!(io::stderr(), "{farewell}");
            }
        }
    };
    let release_on_panic = release.clone();
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        release_on_panic();
        report_panic(panic);
    }));

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (termination, interrupts, suspensions) = {
        let _entered = runtime.enter();
        let suspensions = is_rich.then(Suspensions::listen).transpose()?;
        (platform::termination()?, Interrupts::listen()?, suspensions)
    };
    std::thread::spawn(move || {
        let status = runtime.block_on(async {
            tokio::select! {
                status = termination => status,
                () = interrupt_during_stalled_write(interrupts) => INTERRUPTED,
                never = serve_suspensions(suspensions, &live) => match never {},
            }
        });
        release();
        leave(status, None)
    });
    Ok(())
}

/// Takes the live rows away before each stop. They could not be found again beneath what the shell prints.
async fn serve_suspensions(suspensions: Option<Suspensions>, live: &Mutex<LiveRows>) -> Infallible {
    let Some(mut suspensions) = suspensions else {
        return std::future::pending().await;
    };
    loop {
        suspensions.next().await;
        // The lock is held through the stop, so that nothing is painted just before it.
        let mut rows = live.try_lock_for(PATIENCE);
        if let Some(rows) = &mut rows {
            let _ = io::stderr().write_all(rows.frame("", Vec::new()).as_bytes());
            rows.was_suspended = true;
        }
        suspensions.stop();
    }
}

/// Any other Ctrl-C is the main thread's to handle.
async fn interrupt_during_stalled_write(mut interrupts: Interrupts) {
    loop {
        interrupts.next().await;
        let writes = WRITES.load(Relaxed);
        tokio::time::sleep(PATIENCE).await;
        if is_writing(writes) && WRITES.load(Relaxed) == writes {
            return;
        }
    }
}

fn is_writing(writes: usize) -> bool {
    writes % 2 == 1
}
