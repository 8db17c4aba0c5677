//! Each slip that a server can make, past the official clients and past hobnob.

use std::collections::HashSet;

use rayon::prelude::*;

use super::*;

/// Reads slips from stdin, and prints those that the TypeScript client refuses.
const TYPESCRIPT_CLIENT: &str = r#"
import { readFileSync } from "node:fs";
const [command, server, clientModule, stdioModule] = process.argv.slice(-4);
const { Client } = await import(clientModule);
const { StdioClientTransport } = await import(stdioModule);
// Version 1 takes a schema before the options.
const beforeOptions = clientModule.includes("/sdk/") ? [undefined] : [];
const slips = readFileSync(0, "utf8").trim().split("\n");
const patience = { timeout: 3000 };
async function trySlips() {
  for (let slip; (slip = slips.pop()); ) {
    const mode = slip < "2026" ? "legacy" : { pin: "2026-07-28" };
    const client = new Client({ name: "c", version: "1" }, { versionNegotiation: { mode, probe: { timeoutMs: 3000 } } });
    try {
      await client.connect(new StdioClientTransport({ command, args: ["-S", server, slip] }), patience);
      await client.listTools({}, patience);
      await client.callTool({ name: "a", arguments: {} }, ...beforeOptions, patience);
      await client.listResources({}, patience);
      await client.listResourceTemplates({}, patience);
      await client.readResource({ uri: "a://b" }, patience);
      await client.listPrompts({}, patience);
      await client.getPrompt({ name: "a" }, patience);
    } catch {
      console.log(slip);
    }
    await client.close();
  }
}
await Promise.all(Array.from({ length: 8 }, trySlips));
"#;

fn refused_by(client: &mut Command, slips: &[&str]) -> HashSet<String> {
    output(client, &slips.join("\n"))
        .lines()
        .map(String::from)
        .collect()
}

fn typescript(modules: [&str; 2]) -> Command {
    let mut command = Command::new("node");
    command.current_dir(installed("npm")).args([
        "--input-type=module",
        "--eval",
        TYPESCRIPT_CLIENT,
    ]);
    command.args([installed("python/bin/python"), fixture("real/slips.py")]);
    command.args(modules.map(|module| format!("@modelcontextprotocol/{module}")));
    command
}

#[test]
#[ignore = "needs the real SDKs"]
fn we_fail_what_an_official_client_refuses_and_blame_none_wrongly() {
    let listed = output(&mut python("slips.py"), "");
    let slips: Vec<&str> = listed.lines().collect();
    let legacy: Vec<&str> = slips
        .iter()
        .copied()
        .filter(|slip| *slip < "2026")
        .collect();
    let by_python = refused_by(&mut python("slips_client.py"), &slips);
    let mut by_typescript = refused_by(&mut typescript(["client", "client/stdio"]), &slips);
    by_typescript.extend(refused_by(
        &mut typescript(["sdk/client/index.js", "sdk/client/stdio.js"]),
        &legacy,
    ));
    assert!(by_python.len() > 300 && by_typescript.len() > by_python.len());

    let disagreement = |slip: &&str| {
        let desk = Desk::new();
        let server = format!(
            "{} -S {} '{slip}'",
            installed("python/bin/python"),
            fixture("real/slips.py")
        );
        // `check` calls no tool, and only a call shows whether a result fits its schema.
        let mut run = desk.run(&["--stdio", &server, "check", "-v"]);
        if run.status == 0 && (slip.contains("tools/") || slip.contains(" none ")) {
            run = desk.run(&["--stdio", &server, "call", "a"]);
        }
        let said = format!("{}{}", run.out, run.err);
        let (python, typescript) = (by_python.contains(*slip), by_typescript.contains(*slip));
        let is_missed = (python || typescript) && run.status != 1;
        let is_sound = slip.contains(" none ");
        let blames_wrongly = (said.contains("official Python client") && !python)
            || (said.contains("official TypeScript client refuses that") && !typescript);
        (is_missed || blames_wrongly || (is_sound && run.status != 0))
            .then(|| format!("{slip}: {said}"))
    };
    let disagreements: Vec<String> = slips.par_iter().filter_map(disagreement).collect();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
