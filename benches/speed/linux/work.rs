//! The files and shell servers and attachments, with ripgrep beside listing and searching.

use std::process::Command;

use image::RgbImage;

use super::stage::{self, base_url, median_time};
use crate::support::*;

const FILES: usize = 50_000;
const RUNS: usize = 7;

fn desk() -> Desk {
    let mut desk = Desk::new();
    desk.servers(json!({"files": bundled(&["files"]), "shell": bundled(&["shell"])}));
    desk
}

pub fn beside_ripgrep() {
    let desk = desk();
    desk.write(".gitignore", "*.log\n");
    std::fs::create_dir(desk.folder.join(".git")).unwrap();
    for number in 0..FILES {
        let line = |row| format!("    let value_{row} = compute({number}, {row}); // As usual.\n");
        let name = format!(
            "part{}/module{}/file{number}.rs",
            number % 20,
            number % 1_000
        );
        desk.write(&name, (0..20 + number % 120).map(line).collect::<String>());
    }
    let jobs: [(&str, [&str; 2], &[&str]); 4] = [
        ("List all", ["list_files", "glob=**"], &["--files"]),
        (
            "List by a glob",
            ["list_files", "glob=file49*.rs"],
            &["--files", "-g", "file49*.rs"],
        ),
        (
            "Search, with few matches",
            ["search_files", r"pattern=compute\(4999\d, 7\)"],
            &["-n", r"compute\(4999\d, 7\)", "."],
        ),
        (
            "Search, with a match in every file",
            ["search_files", "pattern=value_1 "],
            &["-n", "value_1 ", "."],
        ),
    ];
    println!(
        "| In {FILES} files | hobnob, ms | ripgrep, ms | hobnob / ripgrep |\n| --- | ---: | ---: | ---: |"
    );
    for (job, call, options) in jobs {
        let ours = median_time(RUNS, || desk.ok(&[&["call"], &call[..]].concat()));
        let mut ripgrep = Command::new("rg");
        ripgrep.args(options).current_dir(&desk.folder);
        let found = |ripgrep: &mut Command| {
            assert!(
                ripgrep
                    .output()
                    .expect("rg is on the PATH")
                    .status
                    .success()
            )
        };
        let theirs = median_time(RUNS, || found(&mut ripgrep));
        println!("| {job} | {ours:.0} | {theirs:.0} | {:.1} |", ours / theirs);
    }
}

/// What a file of this many KB costs each tool.
pub fn one_file(kilobytes: usize) -> Vec<(&'static str, f64)> {
    let desk = desk();
    let text = "An ordinary line of forty bytes or so.\r\n".repeat(kilobytes * 25) + "The end.";
    let time = |call: &[&str]| median_time(RUNS, || desk.ok(&[&["call"], call].concat()));
    desk.write("a.txt", text);
    vec![
        ("`call read_file`", time(&["read_file", "path=a.txt"])),
        (
            "`call edit_file`",
            time(&["edit_file", "path=a.txt", "old=The end", "new=The end!"]),
        ),
        (
            "`call run_command`, which prints it",
            time(&["run_command", "command=cat a.txt"]),
        ),
    ]
}

fn attaching(desk: &mut Desk, mention: &str) -> f64 {
    let model = stage::model(|_| say("Read."));
    desk.set("OPENAI_BASE_URL", &base_url(&model));
    median_time(5, || desk.ok(&["ask", mention]))
}

pub fn pdf_pages(count: usize) -> Vec<(&'static str, f64)> {
    let mut desk = Desk::new();
    let page = pdf::showing("An ordinary line of a report, with some sixty letters in it.") + "\n";
    desk.write("a.pdf", pdf::with_pages(&vec![&*page.repeat(45); count]));
    vec![("`ask`, with it attached", attaching(&mut desk, "@a.pdf"))]
}

pub fn photo(megapixels: usize) -> Vec<(&'static str, f64)> {
    let mut desk = Desk::new();
    let side = (megapixels as f64 * 1e6).sqrt() as u32;
    let grain = |x: u32, y: u32| (x / 8 + (((x * 31 + y * 17) ^ (x / 3 * y)) & 15)) as u8;
    let photo = RgbImage::from_fn(side, side, |x, y| {
        [grain(x, y), grain(y, x), (x / 16) as u8].into()
    });
    photo.save(desk.folder.join("a.jpg")).unwrap();
    vec![("`ask`, with it attached", attaching(&mut desk, "@a.jpg"))]
}
