//! Has the linker pack the release binary's relocations, on Linux.
//!
//! The loader reads every relocation at each start, and packing them saves it a megabyte.

use std::env::var;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const PACK: &str = "-Wl,-z,pack-relative-relocs";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native_linux =
        variable("CARGO_CFG_TARGET_OS") == "linux" && variable("TARGET") == variable("HOST");
    if variable("PROFILE") == "release" && is_native_linux && loads_packed_relocations() {
        println!("cargo::rustc-link-arg-bins={PACK}");
    }
}

fn variable(name: &str) -> String {
    var(name).unwrap_or_default()
}

/// glibc does from version 2.36 on.
fn loads_packed_relocations() -> bool {
    let folder = PathBuf::from(variable("OUT_DIR"));
    let source = folder.join("probe.rs");
    let program = folder.join("probe");
    fs::write(&source, "fn main() {}").unwrap();
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).arg("-o").arg(&program);
    rustc.arg(format!("-Clink-arg={PACK}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let succeeds =
        |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    succeeds(&mut rustc) && succeeds(&mut Command::new(program))
}
