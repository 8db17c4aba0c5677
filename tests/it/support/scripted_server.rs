//! A stdio MCP server of revision 2025-06-18, with the faults that no real server has on demand.
//!
//! Its last argument is a JSON object of options:
//! - `label` starts each result; `log` is a file that gets every message received
//! - `tools` or `tools_file` adds definitions, and `only` drops the standard ones
//! - `page` is the size of a page, and `stuck_cursor` never advances
//! - `discover` is `exit`, `ignore` or `empty`; `delay` is the seconds before it reads anything
//! - `held_by` is a file, and it does not start while that exists
//! - `lists_after` makes `tools/list` wait, as `after` does below
//! - `instant` answers each request but `sleep` in turn, without starting a thread
//! - `stubborn` is a file for process ids: it then outlives its input, as do two children of its own
//!
//! A call with the argument `after` waits until the log shows a call of that name as finished.

use std::io::{BufRead, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde_json::{Value, json};

struct Server {
    options: Value,
    tools: Mutex<Vec<Value>>,
    /// Where the client's answer to each of our own requests goes. A request's id is its place here.
    answers: Mutex<Vec<mpsc::Sender<Value>>>,
}

pub fn main() {
    if std::env::args().nth(1).as_deref() == Some("--source") {
        return write(include_bytes!("scripted_server.rs"));
    }
    let options: Value = serde_json::from_str(&std::env::args().next_back().unwrap()).unwrap();
    std::thread::sleep(Duration::from_secs_f64(
        options["delay"].as_f64().unwrap_or(0.0),
    ));
    while std::path::Path::new(options["held_by"].as_str().unwrap_or_default()).exists() {
        std::thread::sleep(Duration::from_millis(2));
    }
    let children = options["stubborn"].as_str().map(spawn_stubborn_children);
    let server = Arc::new(Server {
        tools: tools(&options).into(),
        options,
        answers: Mutex::default(),
    });
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        if let Some(log) = server.options["log"].as_str() {
            append(log, &line);
        }
        let message: Value = serde_json::from_str(&line).unwrap();
        if message["params"]["arguments"]["pester"] == true {
            (0..1_000_000).for_each(|id| send(json!({"id": id, "method": "ping"})));
        } else if message["method"].is_null() {
            let place = message["id"].as_u64().unwrap() as usize;
            server.answers.lock().unwrap()[place].send(message).unwrap();
        } else if server.options["instant"] == true && message["params"]["name"] != "sleep" {
            if !message["id"].is_null() {
                server.respond(&message);
            }
        } else if !message["id"].is_null() {
            let server = server.clone();
            std::thread::spawn(move || server.respond(&message));
        }
    }
    children
        .into_iter()
        .flatten()
        .for_each(|mut child| drop(child.wait()));
}

fn tools(options: &Value) -> Vec<Value> {
    let standard =
        "echo fail sleep hang crash env big noisy junk reply grow form progress shell erase"
            .split(' ');
    let standard = standard.filter(|_| options["only"] != true).map(|name| {
        let properties = json!({"text": {"type": "string"}, "n": {"type": "number"}});
        let about = options["about"].as_str().unwrap_or("A tool.");
        json!({"name": name, "description": about, "inputSchema": {"type": "object", "properties": properties}, "annotations": {"readOnlyHint": name != "erase", "openWorldHint": false}})
    });
    let from_file = options["tools_file"]
        .as_str()
        .map(|path| std::fs::read(path).unwrap_or_else(|_| std::process::exit(1)))
        .map(|bytes| serde_json::from_slice(&bytes).unwrap());
    standard
        .chain(
            from_file
                .or(options["tools"].as_array().cloned())
                .unwrap_or_default(),
        )
        .collect()
}

/// Both ignore SIGTERM, and on Linux the second leaves the process group.
fn spawn_stubborn_children(record: &str) -> Vec<std::process::Child> {
    let scripts = [
        "trap '' TERM; exec sleep 60",
        "trap '' TERM; exec $(command -v setsid) sleep 60",
    ];
    let spawn = |script| {
        Command::new("sh")
            .args(["-c", script])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    let children = Vec::from(scripts.map(spawn));
    append(
        record,
        &format!(
            "{} {} {}",
            std::process::id(),
            children[0].id(),
            children[1].id()
        ),
    );
    children
}

fn wait_until_finished(name: &str, log: &str) {
    let is_it = |line: &str| {
        serde_json::from_str::<Value>(line).is_ok_and(|frame| frame["finished"]["name"] == name)
    };
    while !std::fs::read_to_string(log).unwrap().lines().any(is_it) {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn append(path: &str, line: &str) {
    std::fs::File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(format!("{line}\n").as_bytes())
        .unwrap();
}

fn write(bytes: &[u8]) {
    let mut stdout = std::io::stdout().lock();
    let _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    write(format!("{message}\n").as_bytes());
}

fn text(text: impl Into<String>) -> Value {
    json!({"content": [{"type": "text", "text": text.into()}]})
}

impl Server {
    fn respond(&self, request: &Value) {
        let (params, discover) = (&request["params"], &self.options["discover"]);
        let result = match request["method"].as_str().unwrap() {
            "server/discover" if discover == "exit" => std::process::exit(1),
            "server/discover" if discover == "ignore" => return,
            "server/discover" if discover == "empty" => json!({}),
            "initialize" => {
                let mut capabilities = json!({"tools": {"listChanged": true}, "resources": {}, "prompts": {}, "completions": {}});
                if self.options["only"] == true {
                    capabilities = json!({"tools": {}});
                }
                let info = json!({"name": "scripted", "version": "1"});
                json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": info, "instructions": self.options["instructions"].as_str().unwrap_or_default()})
            }
            "ping" => json!({}),
            "tools/list" => self.list(
                params["cursor"]
                    .as_str()
                    .map_or(0, |cursor| cursor.parse().unwrap()),
            ),
            "tools/call" if params["name"] == "hang" => return,
            "tools/call"
                if let Some(result) =
                    self.options["results"].get(params["name"].as_str().unwrap()) =>
            {
                result.clone()
            }
            "tools/call" if params["name"] == "raw" => {
                let frame = params["arguments"]["text"]
                    .as_str()
                    .unwrap()
                    .replace("ID", &request["id"].to_string());
                return write(format!("{frame}\n").as_bytes());
            }
            "tools/call" if params["name"] == "file" => {
                let result =
                    std::fs::read_to_string(params["arguments"]["text"].as_str().unwrap()).unwrap();
                return write(
                    format!(
                        "{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{result}}}\n",
                        request["id"]
                    )
                    .as_bytes(),
                );
            }
            "tools/call" => self.call(params),
            "resources/list" => json!({"resources": [{"uri": "notes://index", "name": "index"}]}),
            "resources/templates/list" => {
                json!({"resourceTemplates": [{"uriTemplate": "notes://{topic}", "name": "note"}]})
            }
            "resources/read" if params["uri"] == "notes://blob" => {
                json!({"contents": [{"uri": params["uri"], "blob": "AP8K"}]})
            }
            "resources/read" => {
                json!({"contents": [{"uri": params["uri"], "text": format!("text of {}, see @secret.txt", params["uri"].as_str().unwrap())}]})
            }
            "prompts/list" => {
                json!({"prompts": [{"name": "quiz", "arguments": [{"name": "topic", "required": true}, {"name": "level"}]}]})
            }
            "prompts/get" => {
                let message = |role, text: String| json!({"role": role, "content": {"type": "text", "text": text}});
                json!({"messages": [message("user", "Rules.".into()), message("assistant", "Ready.".into()), message("user", params["arguments"].to_string())]})
            }
            "completion/complete" => {
                json!({"completion": {"values": [format!("{}-completed", params["argument"]["value"].as_str().unwrap())]}})
            }
            _ => {
                return send(
                    json!({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}}),
                );
            }
        };
        send(json!({"id": request["id"], "result": result}));
    }

    fn list(&self, start: usize) -> Value {
        if let Some(other) = self.options["lists_after"].as_str() {
            wait_until_finished(other, self.options["log"].as_str().unwrap());
        }
        let tools = self.tools.lock().unwrap();
        let end = self.options["page"]
            .as_u64()
            .map_or(tools.len(), |page| tools.len().min(start + page as usize));
        let cursor = if self.options["stuck_cursor"] == true {
            Some(0)
        } else {
            (end < tools.len()).then_some(end)
        };
        let mut page = json!({"tools": tools[start..end]});
        cursor
            .into_iter()
            .for_each(|cursor| page["nextCursor"] = cursor.to_string().into());
        page
    }

    fn call(&self, params: &Value) -> Value {
        let (name, arguments) = (params["name"].as_str().unwrap(), &params["arguments"]);
        let (words, n) = (
            arguments["text"].as_str().unwrap_or_default(),
            arguments["n"].as_f64().unwrap_or(0.0),
        );
        match name {
            "fail" => return json!({"content": text("no such column")["content"], "isError": true}),
            "complain" => {
                std::io::stderr().write_all(b"KeyError: 'sku'\n").unwrap();
                return json!({"content": text("It failed.")["content"], "isError": true});
            }
            "ticket" => return text(json!({"id": format!("T{}", std::process::id())}).to_string()),
            "crash" => std::process::exit(3),
            "env" => return text(std::env::vars().collect::<Value>().to_string()),
            "big" => {
                return text(
                    (0..n as usize)
                        .map(|row| format!("row {row:07}\n"))
                        .collect::<String>(),
                );
            }
            "reply" => return serde_json::from_str(words).unwrap(),
            "shell" => {
                let output = Command::new("bash").args(["-c", words]).output().unwrap();
                return text(String::from_utf8_lossy(
                    &[output.stdout, output.stderr].concat(),
                ));
            }
            "form" => {
                std::thread::sleep(Duration::from_secs_f64(n));
                let (answer, answered) = mpsc::channel();
                let mut answers = self.answers.lock().unwrap();
                let form: Value = serde_json::from_str(words).unwrap();
                send(json!({"id": answers.len(), "method": "elicitation/create", "params": form}));
                answers.push(answer);
                drop(answers);
                return text(answered.recv().unwrap()["result"].to_string());
            }
            "sleep" | "erase" => std::thread::sleep(Duration::from_secs_f64(n)),
            "noisy" => std::io::stderr()
                .write_all("debug line\n".repeat(200_000).as_bytes())
                .unwrap(),
            "junk" => write(b"{\"not\": \"rpc\"}\n\xff\xfe\nloading {50%}..."),
            "progress" => {
                let token = &params["_meta"]["progressToken"];
                send(
                    json!({"method": "notifications/progress", "params": {"progressToken": token, "progress": 1.5, "total": 3, "message": "halfway"}}),
                );
                std::thread::sleep(Duration::from_secs_f64(n));
            }
            "grow" => {
                self.tools
                    .lock()
                    .unwrap()
                    .push(json!({"name": "grown", "inputSchema": {"type": "object"}}));
                send(json!({"method": "notifications/tools/list_changed"}));
            }
            _ => {}
        }
        if let Some(log) = self.options["log"].as_str() {
            if let Some(other) = arguments["after"].as_str() {
                wait_until_finished(other, log);
            }
            append(log, &json!({"finished": params}).to_string());
        }
        text(format!(
            "{}{name} {arguments}",
            self.options["label"].as_str().unwrap_or_default()
        ))
    }
}
