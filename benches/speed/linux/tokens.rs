//! The bytes that a scripted model is sent for a whole job, with and without scripts and search.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::stage;
use crate::support::*;

/// The scripted server's rows have 12 bytes each, so these make 1 MB.
const ROWS: usize = 83_334;
const ITEMS: usize = 50;
const TOOLS: usize = 500;
/// The most of them that fit in one request beside the host's own.
const TOOLS_IN_ONE_REQUEST: usize = 120;

/// The next reply, given the results so far.
type Plan = fn(&[&Value]) -> Response;

pub fn compare() {
    let sum = [
        (vec![tool("big", json!({}))], "never", page_through as Plan),
        (vec![tool("big", json!({}))], "auto", sum_by_script),
    ];
    let each = [
        (vec![tool("big", json!({}))], "never", call_each as Plan),
        (vec![tool("big", json!({}))], "always", each_by_script),
    ];
    println!("| Job | Off, bytes | On, bytes | Off / on |\n| --- | ---: | ---: | ---: |");
    let print = |job: &str, [off, on]: [usize; 2]| {
        println!("| {job} | {off} | {on} | {:.1} |", off as f64 / on as f64)
    };
    for (job, ways) in [
        ("Summing a 1 MB result", sum),
        ("One call for each of 50 items", each),
    ] {
        print(
            job,
            ways.map(|(tools, scripts, plan)| bytes_sent(tools, &["--scripts", scripts], plan)),
        );
    }
    // No request takes 500 tools, so the cost without search is scaled up from as many as one does take.
    let whole = bytes_sent(
        catalog(TOOLS_IN_ONE_REQUEST),
        &["--max-tools", "128"],
        call_directly,
    );
    print(
        "One question among 500 tools",
        [
            whole * TOOLS / TOOLS_IN_ONE_REQUEST,
            bytes_sent(catalog(TOOLS), &[], search_first),
        ],
    );
}

fn bytes_sent(tools: Vec<Value>, options: &[&str], plan: Plan) -> usize {
    let total = Arc::new(AtomicUsize::new(0));
    let counted = total.clone();
    let model = stage::model(move |request| {
        counted.fetch_add(request.body.len(), Relaxed);
        let body = request.json();
        let messages = body["messages"].as_array().into_iter().flatten();
        plan(
            &messages
                .filter(|message| message["role"] == "tool")
                .collect::<Vec<_>>(),
        )
    });
    let mut desk = Desk::new();
    let file = desk.write("tools.json", Value::from(tools).to_string());
    let server = stage::server(json!({"only": true, "tools_file": file}));
    desk.servers(json!({"a": server}))
        .set("OPENAI_BASE_URL", &stage::base_url(&model));
    desk.ok(&[&["ask", "--yes", "--max-steps", "99", "go"], options].concat());
    total.load(Relaxed)
}

fn text(result: &Value) -> &str {
    result["content"].as_str().unwrap()
}

/// The answer, once the latest result shows that the job has been done.
fn finish(results: &[&Value], evidence: &str) -> Response {
    has(text(results.last().unwrap()), evidence);
    say("Done.")
}

fn page_through(results: &[&Value]) -> Response {
    let Some(latest) = results.last() else {
        return call(&[("big", json!({"n": ROWS}))]);
    };
    let Some((_, rest)) = text(latest).rsplit_once("offset ") else {
        return finish(results, "End of the result");
    };
    let offset: usize = rest.split([' ', '.']).next().unwrap().parse().unwrap();
    call(&[(
        "read_result",
        json!({"id": results[0]["tool_call_id"], "offset": offset}),
    )])
}

fn sum_by_script(results: &[&Value]) -> Response {
    match results {
        [] => call(&[("big", json!({"n": ROWS}))]),
        [rows] => {
            let code = format!(
                "return result({}).trim().split('\\n').reduce((sum, row) => sum + Number(row.slice(4)), 0)",
                rows["tool_call_id"]
            );
            call(&[("run_script", json!({"code": code}))])
        }
        _ => finish(results, &(ROWS * (ROWS - 1) / 2).to_string()),
    }
}

/// All the calls are in one reply, which is the cheapest way without a script. Each item has 1.2 KB.
fn call_each(results: &[&Value]) -> Response {
    if results.is_empty() {
        return call(
            &(0..ITEMS)
                .map(|item| ("big", json!({"n": 100, "item": item})))
                .collect::<Vec<_>>(),
        );
    }
    finish(results, "row 0000099")
}

fn each_by_script(results: &[&Value]) -> Response {
    if results.is_empty() {
        let code = format!(
            "const all = await Promise.all([...Array({ITEMS}).keys()].map(item => tools.big({{n: 100, item}})));\nreturn all.map(rows => rows.length)"
        );
        return call(&[("run_script", json!({"code": code}))]);
    }
    finish(results, "made 50 calls")
}

/// Each definition has about 550 bytes.
pub fn catalog(size: usize) -> Vec<Value> {
    let definition = |number: usize| {
        let parameter = json!({"type": "string", "description": "What this parameter means, and which values it takes."});
        let description = format!(
            "Look up a record of kind{number}. {}",
            "It says at some length how to use it. ".repeat(4)
        );
        json!({"name": format!("look_up_kind{number}"), "description": description, "inputSchema": {"type": "object", "properties": {"a": parameter, "b": parameter, "c": parameter}}})
    };
    (0..size).map(definition).collect()
}

fn call_directly(results: &[&Value]) -> Response {
    if results.is_empty() {
        return call(&[("look_up_kind7", json!({}))]);
    }
    finish(results, "look_up_kind7 {")
}

fn search_first(results: &[&Value]) -> Response {
    match results.split_first() {
        None => call(&[("find_tools", json!({"query": "record of kind7"}))]),
        Some((_, later)) => call_directly(later),
    }
}
