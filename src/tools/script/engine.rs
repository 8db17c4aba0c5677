//! JavaScript in QuickJS, on a thread of its own, so that the time limit holds whatever the script is doing.
//!
//! The script runs until it can only wait. The calls that it has made by then go to the host together, and it
//! goes on when all are answered. It has nothing but what `prelude.js` and `values.js` give it.
//! With no call to wait for, it pauses until its next timer.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use rquickjs::convert::List;
use rquickjs::{
    CatchResultExt, CaughtError, Context, Ctx, Exception, Function, Object, Promise, Runtime,
};
use tokio::sync::mpsc;

use super::messages::{ScriptCall, ScriptEnd, ScriptReply, ScriptRequest};
use super::traces::Traces;
use crate::platform::clock::Countdown;
use crate::platform::files::MIB;
use crate::text::prefix;

/// What one script may use.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub memory: usize,
    /// Waiting for a tool or for the user does not count.
    pub computing: Duration,
    /// Reading an earlier result counts as one.
    pub calls: usize,
    /// All its pauses together.
    pub pausing: Duration,
}

pub const BOUNDS: Bounds = Bounds {
    memory: 256 * MIB,
    computing: Duration::from_secs(10),
    calls: 1_000,
    pausing: Duration::from_secs(120),
};
const MAX_OUTPUT: usize = 8 * MIB;
const TICK: Duration = Duration::from_millis(1);
const MAX_ERROR: usize = 4_000;
/// Their words are kept outside the memory that QuickJS counts.
const MAX_UNCAUGHT: usize = 10_000;
const SCRIPT_STACK: usize = MIB;
/// Well above the script's own, since QuickJS checks its limit only now and then.
const THREAD_STACK: usize = 8 * MIB;

/// A running script. Dropping it stops the script at its next step.
pub struct Engine {
    bounds: Bounds,
    countdown: Countdown,
    requests: mpsc::UnboundedReceiver<ScriptRequest>,
    replies: std::sync::mpsc::Sender<Vec<ScriptReply>>,
    output: Arc<Mutex<String>>,
}

impl Engine {
    pub fn start(code: String, bounds: Bounds) -> std::io::Result<Self> {
        let (request_sender, requests) = mpsc::unbounded_channel();
        let (replies, reply_receiver) = std::sync::mpsc::channel();
        let output = Arc::<Mutex<String>>::default();
        let script = Script {
            bounds,
            requests: request_sender,
            replies: reply_receiver,
            output: output.clone(),
            calls: Cell::new(0),
            traces: RefCell::default(),
            uncaught: RefCell::default(),
        };
        std::thread::Builder::new()
            .stack_size(THREAD_STACK)
            .spawn(move || {
                let script = Rc::new(script);
                let error = script.run(&code).err().map(|error| error.to_string());
                let _ = script.requests.send(end(&script.output, error));
            })?;
        Ok(Self {
            bounds,
            countdown: Countdown::new(bounds.computing),
            requests,
            replies,
            output,
        })
    }

    /// The script computes only during this wait, so only this is timed.
    pub async fn next_request(&mut self) -> ScriptRequest {
        let error = match self.countdown.run(self.requests.recv()).await {
            Some(Some(request)) => return request,
            Some(None) => "Its engine crashed.".into(),
            None => format!(
                "It passed the limit of {:?} of computing.",
                self.bounds.computing
            ),
        };
        end(&self.output, Some(error))
    }

    pub fn answer(&self, replies: Vec<ScriptReply>) {
        let _ = self.replies.send(replies);
    }
}

fn end(output: &Mutex<String>, error: Option<String>) -> ScriptRequest {
    let output = std::mem::take(&mut *output.lock());
    ScriptRequest::End(ScriptEnd { output, error })
}

/// The side of the script's own thread.
struct Script {
    bounds: Bounds,
    requests: mpsc::UnboundedSender<ScriptRequest>,
    replies: std::sync::mpsc::Receiver<Vec<ScriptReply>>,
    output: Arc<Mutex<String>>,
    calls: Cell<usize>,
    traces: RefCell<Traces>,
    /// The errors of promises that nothing has waited for so far.
    uncaught: RefCell<Vec<String>>,
}

impl Script {
    fn run(self: &Rc<Self>, code: &str) -> Result<()> {
        let runtime = Runtime::new()?;
        runtime.set_memory_limit(self.bounds.memory);
        runtime.set_max_stack_size(SCRIPT_STACK);
        let script = self.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || script.check_limits().is_err())));
        let script = self.clone();
        runtime.set_host_promise_rejection_tracker(Some(Box::new(
            move |_, _, reason, is_handled| script.track_rejection(text_of(&reason), is_handled),
        )));
        let context = Context::full(&runtime)?;
        context.with(|context| {
            let Err(error) = self.drive(&context, code) else {
                return Ok(());
            };
            let thrown = Err::<(), rquickjs::Error>(error.downcast()?).catch(&context);
            self.check_limits()?;
            thrown.map_err(|caught| anyhow!(self.describe(&caught)))
        })
    }

    fn drive(self: &Rc<Self>, context: &Ctx, code: &str) -> Result<()> {
        let driver = self.set_up(context)?;
        let ending: Promise = driver.get::<_, Function>("start")?.call((code,))?;
        let take_calls: Function = driver.get("takeCalls")?;
        let settle: Function = driver.get("settle")?;
        let next_timer: Function = driver.get("nextTimer")?;
        let fire_timer: Function = driver.get("fireTimer")?;
        let mut time_left = self.bounds.pausing;
        loop {
            // A job that throws has rejected a promise, or has been interrupted.
            while context.drain_jobs().is_err() && self.check_limits().is_ok() {}
            self.check_limits()?;
            // Whether it has returned a value, once it has returned.
            let has_answered = ending.result::<bool>().transpose()?;
            // Calls that it did not wait for are made all the same, as they would be in any JavaScript.
            let calls: Vec<List<(String, String)>> = take_calls.call(())?;
            if calls.is_empty() {
                let milliseconds: Option<f64> = next_timer.call(())?;
                let pause = milliseconds.map(|ms| Duration::from_millis(ms as u64));
                // After an answer, a timer is most likely the loser of a race with a call.
                let is_awaited = has_answered != Some(true);
                let Some(pause) = pause.filter(|pause| is_awaited && *pause < time_left) else {
                    return self.conclude(has_answered.is_some(), pause);
                };
                // A chain of timers that are due at once has to end too.
                time_left = time_left.saturating_sub(pause.max(TICK));
                self.ask(ScriptRequest::Pause(pause))?;
                fire_timer.call::<_, ()>(())?;
                continue;
            }
            let call = |List((name, arguments))| ScriptCall { name, arguments };
            let replies = self.ask(ScriptRequest::Calls(calls.into_iter().map(call).collect()))?;
            // A timer that became due during the calls was sooner than their results.
            let overdue: usize = driver.get::<_, Function>("countDueTimers")?.call(())?;
            for _ in 0..overdue {
                fire_timer.call::<_, ()>(())?;
                while context.drain_jobs().is_err() && self.check_limits().is_ok() {}
            }
            for (index, reply) in replies.into_iter().enumerate() {
                let (kind, text) = match reply {
                    ScriptReply::Json(json) => ("json", json),
                    ScriptReply::Text(text) => ("text", text),
                    ScriptReply::Error(words) => ("error", words),
                };
                settle.call::<_, ()>((index, kind, text))?;
            }
        }
    }

    /// How a script ends that can go no further. `timer` is the wait for one that is not waited for.
    fn conclude(&self, has_returned: bool, timer: Option<Duration>) -> Result<()> {
        if let Some(error) = self.uncaught.take().into_iter().next() {
            bail!("Nothing caught this: {error}");
        }
        let limit = format!("the limit of {:?} of pausing", self.bounds.pausing);
        match (has_returned, timer) {
            (false, None) => bail!("It waits for a promise that nothing will settle."),
            (false, Some(_)) => bail!("Its next timer is past {limit}."),
            (true, None) => {}
            (true, Some(_)) => {
                *self.output.lock() += "[A timer did not run, since the script had returned.]"
            }
        }
        Ok(())
    }

    fn set_up<'js>(self: &Rc<Self>, context: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
        let script = self.clone();
        let log = Function::new(context.clone(), move |line: String| {
            let mut output = script.output.lock();
            let room = MAX_OUTPUT.saturating_sub(output.len());
            *output += prefix(&line, room);
            output.push('\n');
        })?;
        let script = self.clone();
        let earlier_result = Function::new(context.clone(), move |context: Ctx, id: String| {
            let replies = script.ask(ScriptRequest::EarlierResult(id));
            let error = match replies.map(|mut replies| replies.pop()) {
                Ok(Some(ScriptReply::Text(text))) => return Ok(text),
                Ok(Some(ScriptReply::Error(words))) => words,
                Err(error) => error.to_string(),
                Ok(_) => "The host gave no text.".into(),
            };
            Err(Exception::throw_message(&context, &error))
        })?;
        let script = self.clone();
        let accept_traces = Function::new(context.clone(), move |text: String| {
            script.traces.borrow_mut().accept(&text);
        })?;
        let script = self.clone();
        let unexplained_traces = Function::new(context.clone(), move |text: String| {
            script.traces.borrow().unexplained(&text)
        })?;
        let values: Function = context.eval(include_str!("values.js"))?;
        let values: Object = values.call((accept_traces, unexplained_traces))?;
        let prelude: Function = context.eval(include_str!("prelude.js"))?;
        let faults: Function = context.eval(include_str!("faults.js"))?;
        prelude.call((values, faults, log, earlier_result))
    }

    /// The error is the reason to stop.
    fn ask(&self, request: ScriptRequest) -> Result<Vec<ScriptReply>> {
        self.calls.set(self.calls.get() + request.replies_wanted());
        self.check_limits()?;
        let _ = self.requests.send(request);
        let replies = self.replies.recv()?;
        for reply in &replies {
            self.traces.borrow_mut().accept(reply.text());
        }
        Ok(replies)
    }

    fn track_rejection(&self, error: String, is_handled: bool) {
        let mut uncaught = self.uncaught.borrow_mut();
        if !is_handled {
            uncaught.push(error);
        } else if let Some(index) = uncaught.iter().rposition(|known| *known == error) {
            uncaught.remove(index);
        }
    }

    fn check_limits(&self) -> Result<()> {
        ensure!(!self.requests.is_closed(), "It was cancelled.");
        let limit = if self.calls.get() > self.bounds.calls {
            format!("{} calls", self.bounds.calls)
        } else if self.uncaught.borrow().len() > MAX_UNCAUGHT {
            format!("{MAX_UNCAUGHT} errors that nothing caught")
        } else if self.output.lock().len() > MAX_OUTPUT {
            format!("{} MiB of output", MAX_OUTPUT / MIB)
        } else {
            return Ok(());
        };
        bail!("It passed the limit of {limit}.")
    }

    fn describe(&self, caught: &CaughtError) -> String {
        let words = match caught {
            CaughtError::Exception(exception) => text_of(exception.as_value()),
            // With no memory left for an error, QuickJS throws null.
            CaughtError::Value(value) if value.is_null() => "out of memory".into(),
            CaughtError::Value(value) => text_of(value),
            CaughtError::Error(error) => error.to_string(),
        };
        if words
            .lines()
            .next()
            .is_some_and(|first| first.ends_with("out of memory"))
        {
            let limit = self.bounds.memory / MIB;
            return format!("It passed the limit of {limit} MiB of memory.");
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
        pausing: Duration::from_secs(1),
    };

    /// Every tool returns its own arguments.
    fn run(code: &str, bounds: Bounds) -> Result<String, String> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .unwrap();
        let mut engine = Engine::start(code.into(), bounds).unwrap();
        loop {
            match runtime.block_on(engine.next_request()) {
                ScriptRequest::Calls(calls) => {
                    let echoes = calls
                        .into_iter()
                        .map(|call| ScriptReply::Json(call.arguments));
                    engine.answer(echoes.collect());
                }
                ScriptRequest::EarlierResult(id) if id == "given" => {
                    engine.answer(vec![ScriptReply::Text("NaN 9007199254740994".into())]);
                }
                ScriptRequest::EarlierResult(_) => {
                    engine.answer(vec![ScriptReply::Error("none".into())])
                }
                ScriptRequest::Pause(time) => {
                    std::thread::sleep(time);
                    engine.answer(Vec::new());
                }
                ScriptRequest::End(ScriptEnd { output, error }) => {
                    return error.map_or(Ok(output), Err);
                }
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
            ("for (;;) try { result('x') } catch {}", SMALL, "5 calls"),
            (
                "for (;;) Promise.reject(1)",
                SMALL,
                "errors that nothing caught",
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
            (
                "await new Promise((go) => setTimeout(go, 1e99))",
                SMALL,
                "of pausing",
            ),
            (
                "for (;;) await new Promise((go) => setTimeout(go, 400))",
                SMALL,
                "of pausing",
            ),
            (
                "setTimeout(() => null.x); await new Promise((go) => setTimeout(go, 50)); for (;;);",
                SMALL,
                "TypeError",
            ),
            (
                "'use strict'; Object.freeze({a: 1}).a = 2",
                SMALL,
                "TypeError",
            ),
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
    fn a_value_that_would_arrive_changed_throws() {
        for (value, words) in [
            ("parseInt('thirty')", "\"v\" is NaN"),
            ("-1 / 0", "-Infinity"),
            ("({}).typo", "\"v\" is undefined"),
            ("[1, undefined]", "Item 1 of a list is undefined"),
            ("[1, , 3]", "Item 1 of a list is undefined"),
            ("[1, ({}).typo].join()", "written as nothing"),
            (
                "typeof x === 'undefined' ? `${({}).typo}` : 1",
                "has undefined",
            ),
            ("new Map([[1, 2]])", "Map"),
            ("new Set([1])", "Set"),
            ("new Date('never')", "invalid date"),
            ("/a/", "RegExp"),
            ("new Error('a')", "type Error"),
            ("() => 1", "Function"),
            ("Symbol()", "Symbol"),
            ("{[Symbol()]: 1}", "symbol for a key"),
            ("Promise.resolve(1)", "not awaited"),
            ("new Uint8Array(1)", "Uint8Array"),
            ("[1].values()", "Iterator"),
            ("Object.create({a: 1})", "not plain"),
            ("'🍎'.slice(0, 1)", "half a character"),
            ("{['🍎'[0]]: 1}", "half a character"),
            ("1e21 + 1", "BigInt"),
            ("1234567890123456789012 % 10", "BigInt"),
            ("0x20000000000001 % 10", "BigInt"),
            ("Number('9007199254740993') % 10", "BigInt"),
            ("Number(9007199254740993n) % 10", "BigInt"),
            ("parseInt('9007199254740993') % 10", "BigInt"),
            ("parseFloat('9007199254740993') % 10", "BigInt"),
            ("BigInt(2 ** 53 + 1)", "BigInt"),
            ("`id = ${9007199254740993}`", "BigInt"),
            ("`id = ${+'9007199254740993'}`", "lost digits"),
            ("'id_' + (2 ** 64 + 1)", "lost digits"),
            ("(2 ** 64 + 1).toFixed(2)", "lost digits"),
            ("[2 ** 80].join()", "lost digits"),
            ("`age > ${isNaN(1) || +'thirty'}`", "has NaN"),
            ("`/users/${[][0] ?? undefined}`", "has undefined"),
            ("`${Promise.resolve(1)}`", "has [object Promise]"),
            ("JSON.stringify({a: 0 / 0})", "\"a\" is NaN"),
            ("JSON.stringify([new Map()], (_, v) => v)", "Map"),
            ("1}, {w: 2", "takes one object"),
        ] {
            let no_calls = Bounds { calls: 0, ..SMALL };
            let error = run(&format!("await tools.f({{v: {value}}})"), no_calls).unwrap_err();
            assert!(error.contains(words), "{value}: {error}");
        }
    }

    #[test]
    fn a_value_that_only_looks_lost_is_sent() {
        for (value, sent) in [
            ("'NaN or undefined'", r#""NaN or undefined""#),
            ("`${'9007199254740992'}`", r#""9007199254740992""#),
            ("result('given')", r#""NaN 9007199254740994""#),
            ("(2n ** 53n).toString()", r#""9007199254740992""#),
            ("`${2n ** 53n + 1n}`", r#""9007199254740993""#),
            ("2n ** 64n", "18446744073709551616"),
            ("`${0.1 + 0.2}`", r#""0.30000000000000004""#),
            ("0.30000000000000004", "0.30000000000000004"),
            ("JSON.rawJSON('6.02e23')", "6.02e+23"),
            ("new Date(0)", r#""1970-01-01T00:00:00.000Z""#),
            ("[null, true, '🍎']", r#"[null,true,"🍎"]"#),
            ("['1', '2'].map(Number)", "[1,2]"),
        ] {
            let output = run(&format!("return tools.f({{v: {value}}})"), SMALL);
            assert_eq!(output, Ok(format!("{{\"v\":{sent}}}\n")));
        }
    }

    #[test]
    fn output_says_what_each_value_is() {
        for (value, shown) in [
            (
                "[NaN, undefined, , null]",
                r#"["NaN","undefined","undefined",null]"#,
            ),
            ("({a: [].typo})", r#"{"a":"undefined"}"#),
            (
                "[new Date('never'), /a/, Symbol('s')]",
                r#"["Invalid Date","/a/","Symbol(s)"]"#,
            ),
            ("new Map([[1, 'a'], ['1', 'b']])", r#"[[1,"a"],["1","b"]]"#),
            ("new Map([['a', new Set([1n])]])", r#"{"a":[1]}"#),
            ("new Uint8Array(2)", "[0,0]"),
            ("new Map().keys()", "[object Map Iterator]"),
            (
                "2 ** 80",
                "about 1.2089258196146292e+24 (use BigInt for the exact integer)",
            ),
            (
                "`id ${2 ** 53 + 1}`",
                "id 9007199254740992 [9007199254740992 may have lost digits. Use a BigInt and its toString().]",
            ),
        ] {
            assert_eq!(
                run(&format!("return {value}"), SMALL),
                Ok(format!("{shown}\n"))
            );
        }
        assert_eq!(run("throw {code: 7}", SMALL).unwrap_err(), r#"{"code":7}"#);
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
    fn timers_run_in_order_unless_they_are_cleared() {
        let code =
            "setTimeout(console.log, 400, 'c'); clearTimeout(setTimeout(console.log, 1, 'never'));
            setTimeout(() => console.log('a')); setTimeout(() => console.log('b'))";
        assert_eq!(run(code, SMALL).unwrap(), "a\nb\nc\n");
        let race =
            "return Promise.race([tools.f({}), new Promise((_, fail) => setTimeout(fail, 900))])";
        assert!(
            run(race, SMALL)
                .unwrap()
                .starts_with("{}\n[A timer did not run")
        );
    }

    #[test]
    fn an_error_gives_its_line_and_the_shape_of_what_was_misused() {
        let start = "const page = await tools.f({body: 'tea', rows: [{n: 1}]});\n";
        for (code, words) in [
            (
                "return page.match(/t/)",
                "Line 2: return page.match(/t/)\npage is {body: string, rows: [1 × {n: number}]}",
            ),
            (
                "\npage.rows[0].name.trim()",
                "Line 3: page.rows[0].name.trim()\npage.rows[0] is {n: number}",
            ),
            ("for (const row of page) {}", "page is {body: string"),
            (
                "{ const inner = await tools.f({a: null});\ninner.a.b }",
                "The latest result, of f, is {a: null}",
            ),
            ("result('none')", "Line 2: result('none')"),
            ("let x: number", "Line 2: let x: number"),
        ] {
            let error = run(&format!("{start}{code}"), SMALL).unwrap_err();
            assert!(error.contains(words), "{code}: {error}");
        }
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
