//! Has the linker lay out the release binary so that it takes less memory, on Linux.
//!
//! Most of the host's memory is pages of its own binary, and the kernel maps many around each one that is used.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Code that a plain chat with local servers does not run. Set apart, it stays on disk.
const RARELY_RUN: &[&[&str]] = &[
    &[
        "hobnob::servers",
        "axum",
        "rmcp::handler::server",
        "rusqlite",
        "schemars",
    ],
    &[
        "hobnob::workbench",
        "hobnob::conversation::trace",
        "rayon",
        "similar",
        "toml",
    ],
    &[
        "hobnob::mcp::oauth",
        "jsonwebtoken",
        "oauth2",
        "rmcp::transport::auth",
    ],
    &[
        "async_executor",
        "async_io",
        "async_process",
        "async_task",
        "keyring",
        "secret_service",
        "zbus",
        "zvariant",
    ],
    &[
        "aws_lc",
        "h2::codec",
        "h2::frame",
        "h2::hpack",
        "h2::proto",
        "rustls",
        "streamable_http",
        "webpki",
    ],
    &[
        "hobnob::app::on_files",
        "hobnob::ui::commands",
        "hobnob::ui::completion",
        "hobnob::ui::form",
        "hobnob::ui::lists",
        "jsonc_parser::cst",
        "clap_complete",
        "clap_mangen",
        "genai_prices",
        "rustyline",
    ],
    &[
        "hobnob::ui::markdown",
        "comfy_table",
        "pulldown_cmark",
        "syntect",
    ],
    &[
        "hobnob::tools::script",
        "bm25",
        "rquickjs",
        "stemmers",
        "yaml",
    ],
    &[
        "hobnob::agent::sampling",
        "hobnob::mcp::tasks",
        "elicitation_schema",
        "rmcp::model::task",
        "rmcp::service::server",
    ],
    &[
        "keywords::pattern_properties",
        "keywords::unevaluated_items",
        "keywords::unevaluated_properties",
        "num_bigint",
    ],
    &[
        "aho_corasick",
        "core::fmt::Debug",
        "core::slice::sort",
        "regex_automata",
    ],
    &[
        "hobnob::llm::refusal",
        "addr2line",
        "fancy_regex",
        "gimli",
        "serde_path_to_error",
        "tracing_subscriber",
    ],
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native_linux =
        variable("CARGO_CFG_TARGET_OS") == "linux" && variable("TARGET") == variable("HOST");
    if variable("PROFILE") != "release" || !is_native_linux {
        return;
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    let script = folder.join("rarely_run.ld");
    fs::write(&script, linker_script()).unwrap();
    // The loader reads every relocation at each start, and packing them saves it a megabyte.
    for argument in [
        format!("-T{}", script.display()),
        "-Wl,-z,pack-relative-relocs".into(),
    ] {
        if gives_working_program(&argument, &folder) {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn linker_script() -> String {
    let spellings = RARELY_RUN.concat().into_iter().flat_map(spellings);
    let sections: String = spellings
        .map(|spelling| format!("*(.text.*{spelling}*)\n"))
        .collect();
    format!("SECTIONS {{ .text.rarely_run : {{\n{sections}}} }} INSERT AFTER .text;\n")
}

/// A path such as `a::bc` stands in a symbol as `a2bc`, or as `a..bc` where it is part of a type.
fn spellings(path: &str) -> [String; 2] {
    let mut names = path.split("::");
    let first = names.next().unwrap_or_default();
    let counted: String = names.map(|name| format!("{}{name}", name.len())).collect();
    [format!("{first}{counted}"), path.replace("::", "..")]
}

/// Some linkers take no script, and glibc before 2.36 loads no packed relocations.
fn gives_working_program(link_argument: &str, folder: &Path) -> bool {
    let source = folder.join("probe.rs");
    let program = folder.join("probe");
    fs::write(&source, "fn main() {}").unwrap();
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .arg(&source)
        .arg("-o")
        .arg(&program)
        .arg(format!("-Clink-arg={link_argument}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let succeeds =
        |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    succeeds(&mut rustc) && succeeds(&mut Command::new(program))
}
