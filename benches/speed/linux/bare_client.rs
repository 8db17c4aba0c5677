//! The floor: a client that only starts the servers, sends ready bytes, syncs a file and calls a tool.
//!
//! It parses no reply, checks nothing and shows nothing. It syncs as often as hobnob promises to.

use std::fs::File;
use std::io::{BufRead, BufReader, IoSlice, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::script::{self, CHANGING_TOOL};
use crate::support::{Value, json, parse};

/// The argument that makes this program the bare client.
pub const COMMAND: &str = "bare-client";

/// The arguments are the model's URL, the servers' entries, and the number of rounds that are padded.
pub fn run(arguments: &[String]) {
    let [url, entries, padding_rounds] = arguments else {
        panic!("the bare client takes three arguments")
    };
    let padding_rounds = padding_rounds.parse().unwrap();
    let mut servers: Vec<Server> = parse(entries)
        .as_object()
        .unwrap()
        .values()
        .map(Server::start)
        .collect();
    for method in ["initialize", "tools/list"] {
        for server in &mut servers {
            server.send(method, json!({}));
        }
        for server in &mut servers {
            server.receive();
        }
    }

    let mut model = Model::connect(url);
    let mut log = File::create_new(format!("{}.log", std::process::id())).unwrap();
    let mut body = json!({"tools": [{"function": {"name": CHANGING_TOOL}}]})
        .to_string()
        .into_bytes();
    for round in 1.. {
        let reply = model.post(&body);
        log.write_all(reply.as_bytes()).unwrap();
        log.sync_data().unwrap();
        if round == 1 {
            File::open(".").unwrap().sync_all().unwrap();
        }
        if !reply.contains("tool_calls") {
            break;
        }
        let arguments = script::arguments(round, 0, padding_rounds);
        servers[0].send(
            "tools/call",
            json!({"name": CHANGING_TOOL, "arguments": arguments}),
        );
        body.extend(reply.bytes());
        body.extend(servers[0].receive().bytes());
    }
}

struct Server {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Server {
    fn start(entry: &Value) -> Self {
        let arguments = entry["args"].as_array().unwrap().iter();
        let mut process = Command::new(entry["command"].as_str().unwrap())
            .args(arguments.filter_map(Value::as_str))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        Self { process, replies }
    }

    fn send(&mut self, method: &str, params: Value) {
        let line = format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        );
        self.process
            .stdin
            .as_mut()
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }

    fn receive(&mut self) -> String {
        read_line(&mut self.replies)
    }
}

struct Model(BufReader<TcpStream>);

impl Model {
    fn connect(url: &str) -> Self {
        let port = url::Url::parse(url).unwrap().port().unwrap();
        let connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
        connection.set_nodelay(true).unwrap();
        Self(BufReader::new(connection))
    }

    fn post(&mut self, body: &[u8]) -> String {
        let head = format!(
            "POST /v1/chat/completions HTTP/1.1\r\nhost: m\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        let mut unsent = &mut [IoSlice::new(head.as_bytes()), IoSlice::new(body)][..];
        while !unsent.is_empty() {
            let sent = self.0.get_mut().write_vectored(unsent).unwrap();
            IoSlice::advance_slices(&mut unsent, sent);
        }
        let mut length = 0;
        loop {
            match read_line(&mut self.0).trim_end() {
                "" => break,
                line if let Some(value) = line.strip_prefix("content-length: ") => {
                    length = value.parse().unwrap()
                }
                _ => {}
            }
        }
        let mut reply = String::new();
        (&mut self.0)
            .take(length)
            .read_to_string(&mut reply)
            .unwrap();
        reply
    }
}

fn read_line(source: &mut impl BufRead) -> String {
    let mut line = String::new();
    source.read_line(&mut line).unwrap();
    line
}
