//! JavaScript in QuickJS, on a thread of its own, so that a busy script holds up nothing else.
//!
//! The script runs until it can only wait. The calls that it has made by then go to the host together, and it
//! goes on when all are answered. It has nothing but what `prelude.js` gives it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rquickjs::convert::List;
use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Function, Object, Promise, Runtime};
use tokio::sync::{mpsc, oneshot};

use crate::files::MIB;
use crate::text::prefix;

/// What one script may use.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub memory: usize,
    /// Waiting for a tool or for the user does not count.
    pub computing: Duration,
    pub calls: usize,
}

pub const BOUNDS: Bounds = Bounds {
    memory: 256 * MIB,
    computing: Duration::from_secs(10),
    calls: 1_000,
};
const MAX_OUTPUT: usize = 8 * MIB;
const MAX_ERROR: usize = 4_000;
const SCRIPT_STACK: usize = MIB;
/// Well above the script's own, since QuickJS checks its limit only now and then.
const THREAD_STACK: usize = 8 * MIB;

/// What a script wants of the host.
pub enum Request {
    Calls(Vec<ScriptCall>, oneshot::Sender<Vec<Reply>>),
    EarlierResult(String, oneshot::Sender<Option<String>>),
    /// The last one.
    End(Ending),
}

pub struct ScriptCall {
    pub name: String,
    /// As JSON.
    pub arguments: String,
}

/// What a call gives the script.
pub enum Reply {
    Json(String),
    Text(String),
    Error(String),
}

pub struct Ending {
    /// What it logged, and then what it returned.
    pub output: String,
    pub error: Option<String>,
}

/// Starts a script. Dropping the receiver stops it.
pub fn start(code: String, bounds: Bounds) -> std::io::Result<mpsc::UnboundedReceiver<Request>> {
    let (requests, receiver) = mpsc::unbounded_channel();
    std::thread::Builder::new()
        .stack_size(THREAD_STACK)
        .spawn(move || {
            let script = Rc::new(Script {
                bounds,
                requests,
                deadline: Cell::new(Instant::now() + bounds.computing),
                output: RefCell::default(),
                uncaught: RefCell::default(),
            });
            let error = script.run(&code).err();
            let output = script.output.take();
            let _ = script.requests.send(Request::End(Ending { output, error }));
        })?;
    Ok(receiver)
}

struct Script {
    bounds: Bounds,
    requests: mpsc::UnboundedSender<Request>,
    deadline: Cell<Instant>,
    output: RefCell<String>,
    /// The errors of promises that nothing has waited for so far.
    uncaught: RefCell<Vec<String>>,
}

/// Why a script did not come to its end.
enum Stop {
    Thrown(rquickjs::Error),
    Because(String),
}

impl From<rquickjs::Error> for Stop {
    fn from(error: rquickjs::Error) -> Self {
        Self::Thrown(error)
    }
}

impl Script {
    fn run(self: &Rc<Self>, code: &str) -> Result<(), String> {
        let runtime = Runtime::new().map_err(|error| error.to_string())?;
        runtime.set_memory_limit(self.bounds.memory);
        runtime.set_max_stack_size(SCRIPT_STACK);
        let script = self.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || script.reason_to_stop().is_some())));
        let script = self.clone();
        runtime.set_host_promise_rejection_tracker(Some(Box::new(
            move |_, _, reason, is_handled| script.track_rejection(text_of(&reason), is_handled),
        )));
        let context = Context::full(&runtime).map_err(|error| error.to_string())?;
        context.with(|context| match self.drive(&context, code) {
            Ok(()) => Ok(()),
            Err(Stop::Because(reason)) => Err(reason),
            Err(Stop::Thrown(error)) => {
                let caught = Err::<(), _>(error).catch(&context).err();
                let thrown = caught.map(|caught| self.describe(&caught));
                Err(self.reason_to_stop().or(thrown).unwrap_or_default())
            }
        })
    }

    fn drive(self: &Rc<Self>, context: &Ctx, code: &str) -> Result<(), Stop> {
        let driver = self.set_up(context)?;
        let ending: Promise = driver.get::<_, Function>("start")?.call((code,))?;
        let take_calls: Function = driver.get("takeCalls")?;
        let settle: Function = driver.get("settle")?;
        let mut count = 0;
        loop {
            // A job that throws has rejected a promise, or has been interrupted.
            while context.drain_jobs().is_err() && self.reason_to_stop().is_none() {}
            if let Some(reason) = self.reason_to_stop() {
                return Err(Stop::Because(reason));
            }
            let has_returned = ending.result::<()>().transpose()?.is_some();
            // Calls that it did not wait for are made all the same, as they would be in any JavaScript.
            let calls: Vec<List<(String, String)>> = take_calls.call(())?;
            if calls.is_empty() && has_returned {
                let uncaught = self.uncaught.take().into_iter().next();
                return uncaught.map_or(Ok(()), |error| {
                    Err(Stop::Because(format!("Nothing caught this: {error}")))
                });
            }
            if calls.is_empty() {
                return Err(Stop::Because(
                    "It waits for a promise that nothing will settle.".into(),
                ));
            }
            count += calls.len();
            if count > self.bounds.calls {
                return Err(Stop::Because(format!(
                    "It passed the limit of {} calls.",
                    self.bounds.calls
                )));
            }
            let calls = calls
                .into_iter()
                .map(|List((name, arguments))| ScriptCall { name, arguments })
                .collect();
            let replies = self
                .ask(|reply| Request::Calls(calls, reply))
                .unwrap_or_default();
            for (index, reply) in replies.into_iter().enumerate() {
                let (kind, text) = match reply {
                    Reply::Json(json) => ("json", json),
                    Reply::Text(text) => ("text", text),
                    Reply::Error(words) => ("error", words),
                };
                settle.call::<_, ()>((index, kind, text))?;
            }
        }
    }

    fn set_up<'js>(self: &Rc<Self>, context: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
        let script = self.clone();
        let log = Function::new(context.clone(), move |line: String| {
            let mut output = script.output.borrow_mut();
            let room = MAX_OUTPUT.saturating_sub(output.len());
            *output += prefix(&line, room);
            output.push('\n');
        })?;
        let script = self.clone();
        let earlier_result = Function::new(context.clone(), move |id: String| {
            script
                .ask(|reply| Request::EarlierResult(id, reply))
                .flatten()
        })?;
        let prelude: Function = context.eval(include_str!("prelude.js"))?;
        prelude.call((log, earlier_result))
    }

    /// `None` if the host has gone. A wait for calls is not counted as computing.
    fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let request = request(reply);
        let waiting_since = matches!(request, Request::Calls(..)).then(Instant::now);
        self.requests.send(request).ok()?;
        let answer = answer.blocking_recv().ok();
        if let Some(since) = waiting_since {
            self.deadline.set(self.deadline.get() + since.elapsed());
        }
        answer
    }

    fn track_rejection(&self, error: String, is_handled: bool) {
        let mut uncaught = self.uncaught.borrow_mut();
        if !is_handled {
            uncaught.push(error);
        } else if let Some(index) = uncaught.iter().rposition(|known| *known == error) {
            uncaught.remove(index);
        }
    }

    fn reason_to_stop(&self) -> Option<String> {
        if self.requests.is_closed() {
            Some("It was cancelled.".into())
        } else if Instant::now() > self.deadline.get() {
            Some(format!(
                "It passed the limit of {:?} of computing.",
                self.bounds.computing
            ))
        } else if self.output.borrow().len() > MAX_OUTPUT {
            Some(format!(
                "It passed the limit of {} MiB of output.",
                MAX_OUTPUT / MIB
            ))
        } else {
            None
        }
    }

    fn describe(&self, caught: &CaughtError) -> String {
        let words = match caught {
            CaughtError::Exception(exception) => text_of(exception.as_value()),
            // With no memory left for an error, QuickJS throws null.
            CaughtError::Value(value) if value.is_null() => "out of memory".into(),
            CaughtError::Value(value) => text_of(value),
            CaughtError::Error(error) => error.to_string(),
        };
        if words.ends_with("out of memory") {
            return format!(
                "It passed the limit of {} MiB of memory.",
                self.bounds.memory / MIB
            );
        }
        words
    }
}

fn text_of(value: &rquickjs::Value) -> String {
    let text = value.get::<rquickjs::Coerced<String>>();
    text.map(|text| prefix(&text, MAX_ERROR).into())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Bounds = Bounds {
        memory: 16 * MIB,
        computing: Duration::from_secs(60),
        calls: 5,
    };

    /// Every tool returns its own arguments.
    fn run(code: &str, bounds: Bounds) -> Result<String, String> {
        let mut requests = start(code.into(), bounds).unwrap();
        loop {
            match requests.blocking_recv().unwrap() {
                Request::Calls(calls, reply) => drop(
                    reply.send(
                        calls
                            .into_iter()
                            .map(|call| Reply::Json(call.arguments))
                            .collect(),
                    ),
                ),
                Request::EarlierResult(_, reply) => drop(reply.send(None)),
                Request::End(Ending { output, error }) => return error.map_or(Ok(output), Err),
            }
        }
    }

    #[test]
    fn each_bound_ends_a_script_in_words() {
        let brief = Bounds {
            computing: Duration::from_millis(50),
            ..SMALL
        };
        for (code, bounds, words) in [
            ("for (;;) try { for (;;); } catch {}", brief, "of computing"),
            ("for (;;) await 0", brief, "of computing"),
            (
                "for (;;) try { result('x') } catch {}",
                brief,
                "of computing",
            ),
            ("/(a+)+b/.test('a'.repeat(60))", brief, "of computing"),
            (
                "const all = []; for (;;) all.push('x'.repeat(1e5) + all.length, new Array(1e4).fill(0))",
                SMALL,
                "16 MiB of memory",
            ),
            (
                "const line = 'x'.repeat(1e6); for (;;) console.log(line)",
                SMALL,
                "of output",
            ),
            (
                "for (;;) try { await tools.f() } catch {}",
                SMALL,
                "5 calls",
            ),
            ("const f = () => f() + 1; f()", SMALL, "stack"),
            ("await new Promise(() => {})", SMALL, "nothing will settle"),
            ("let x: number = 1", SMALL, "SyntaxError"),
        ] {
            let error = run(code, bounds).unwrap_err();
            assert!(error.contains(words), "{code}: {error}");
        }
    }

    #[test]
    fn a_large_integer_is_exact_or_said_not_to_be() {
        let exact = run(
            "const {n} = await tools.f({n: 9007199254740993n}); return [n + 2n, JSON.parse('-9007199254740993')]",
            SMALL,
        );
        assert_eq!(exact.unwrap(), "[9007199254740995,-9007199254740993]\n");
        assert!(
            run("await tools.f({n: 9007199254740993})", SMALL)
                .unwrap_err()
                .contains("BigInt")
        );
        assert!(
            run("return 2 ** 53 + 1", SMALL)
                .unwrap()
                .starts_with("about ")
        );
    }

    #[test]
    fn an_error_that_nothing_waits_for_is_not_lost() {
        let lost = run(
            "async function main() { await tools.f(); null.x } main()",
            SMALL,
        );
        assert!(lost.unwrap_err().contains("TypeError"));
        let late = "const failing = Promise.reject(1); await tools.f(); return failing.catch(() => 6.02e23)";
        assert_eq!(run(late, SMALL).unwrap(), "6.02e+23\n");
    }

    #[test]
    fn it_has_no_way_out() {
        let globals = run(
            "return [typeof fetch, typeof require, typeof process, typeof std, typeof os].join()",
            SMALL,
        );
        assert_eq!(globals.unwrap().replace("undefined", ""), ",,,,\n");
        assert!(run("await import('os')", SMALL).is_err());
    }
}
