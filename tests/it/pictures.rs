//! Pictures of the real program's screen. `docs/draw` writes them, and the README opens with one.

use std::fmt::Write;

use itertools::Itertools;
use vt100::{Cell, Color};

use crate::budgets::costing;
use crate::support::*;

const README_PICTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/screen.svg");
/// The width and the height of a cell.
const CELL: (f32, f32) = (8.4, 19.0);

struct Theme {
    name: &'static str,
    background: &'static str,
    text: &'static str,
    palette: [&'static str; 8],
}

const DARK: Theme = Theme {
    name: "dark",
    background: "#16181d",
    text: "#d8dee9",
    palette: [
        "#16181d", "#f0717a", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#d8dee9",
    ],
};
const LIGHT: Theme = Theme {
    name: "light",
    background: "#fbfbf8",
    text: "#24292f",
    palette: [
        "#24292f", "#cf222e", "#1a7f37", "#9a6700", "#0969da", "#8250df", "#1b7c83", "#6e7781",
    ],
};

fn style_of(cell: &Cell, theme: &Theme) -> String {
    let colour = match cell.fgcolor() {
        Color::Idx(index) => theme.palette[usize::from(index) % 8],
        _ => theme.text,
    };
    let weight = if cell.bold() {
        r#" font-weight="bold""#
    } else {
        ""
    };
    let opacity = if cell.dim() {
        r#" fill-opacity=".6""#
    } else {
        ""
    };
    format!(r#"fill="{colour}"{weight}{opacity}"#)
}

/// Each word is placed by itself, so that the columns hold in any font.
fn svg(terminal: &Terminal, theme: &Theme) -> String {
    let (screen, rows) = (terminal.cells(), terminal.screen().lines().count() as u16);
    let columns = screen.size().1.get();
    let (width, height) = (
        CELL.0 * f32::from(columns + 4),
        CELL.1 * f32::from(rows + 2),
    );
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14">
<rect width="100%" height="100%" rx="8" fill="{}"/>
"#,
        theme.background
    );
    for row in 0..rows {
        let cells = (0..columns).filter_map(|column| Some((column, screen.cell(row, column)?)));
        let style = |(_, cell): &(u16, &Cell)| {
            (!cell.contents().trim().is_empty()).then(|| style_of(cell, theme))
        };
        for (style, word) in &cells.chunk_by(style) {
            let (word, Some(style)) = (word.collect_vec(), style) else {
                continue;
            };
            let text = word.iter().map(|(_, cell)| cell.contents()).join("");
            let text = text.replace('&', "&amp;").replace('<', "&lt;");
            let (x, y) = (
                CELL.0 * f32::from(word[0].0 + 2),
                CELL.1 * (f32::from(row) + 1.7),
            );
            write!(svg, r#"<text x="{x:.0}" y="{y:.0}" {style}>{text}</text>"#).unwrap();
        }
        svg.push('\n');
    }
    svg + "</svg>\n"
}

fn keep(terminal: &Terminal, name: &str, columns: u16) {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("pictures");
    std::fs::create_dir_all(&folder).unwrap();
    for theme in [DARK, LIGHT] {
        let file = folder.join(format!("{name}-{columns}-{}.svg", theme.name));
        std::fs::write(file, svg(terminal, &theme)).unwrap();
    }
}

fn editing_a_list(columns: u16) -> (Desk, Terminal) {
    let mut desk = Desk::new();
    desk.servers(json!({"files": bundled(&["files"]), "time": bundled(&["time"])}));
    desk.write(
        "todo.md",
        "This week\nBuy tea\nMend the kitchen tap\nCall the plumber\n",
    );
    desk.write(
        "notes/house.md",
        "The kitchen tap was mended on Friday.\nThe bathroom tap drips now.\n",
    );
    let mut edit = call(&[(
        "edit_file",
        json!({"path": "todo.md", "old": "kitchen tap", "new": "bathroom tap"}),
    )]);
    let remark = json!({"content": "Your notes say that the **kitchen tap** is done, and the bathroom one drips."});
    edit.body.insert_str(0, &chunk(remark, None));
    let _model = desk.script([
        call(&[("read_file", json!({"path": "todo.md"}))]),
        call(&[("search_files", json!({"pattern": "tap", "path": "notes"}))]),
        edit,
    ]);
    let mut terminal = Terminal::sized(&desk, &[], columns, 40);
    terminal
        .enter("/tools")
        .shows("asks first")
        .at_prompt()
        .press("\x0c")
        .wait(|screen| screen == "You:");
    terminal
        .enter("Bring my list up to date")
        .wait(|screen| screen.ends_with(APPROVAL));
    (desk, terminal)
}

#[test]
fn the_readme_shows_todays_program() {
    let (_desk, terminal) = editing_a_list(92);
    let picture = svg(&terminal, &DARK);
    if std::env::var_os("UPDATE_PICTURES").is_some() {
        std::fs::write(README_PICTURE, &picture).unwrap();
    }
    let shown = std::fs::read_to_string(README_PICTURE).unwrap();
    assert!(
        shown == picture,
        "run docs/draw. The screen is:\n{}",
        terminal.screen()
    );
}

/// Thirty calls, the last three of which are helpers that are still at work.
fn long_job(desk: &mut Desk) -> Model {
    for n in 0..27 {
        desk.write(
            &format!("papers/tides-{n}.md"),
            "A \"spring\" tide is high.\n".repeat(n * 9 + 1),
        );
    }
    desk.talk_to(Model::answering(|request| {
        let step = request["messages"].as_array().unwrap().len() / 2 - 1;
        let task = |part| {
            (
                "delegate",
                json!({"task": format!("Check the {part} of every paper.\nList what is wrong.")}),
            )
        };
        costing(
            0.004,
            match step {
                _ if !offered(request).contains(&"delegate") => call(&[("hang", json!({}))]),
                7 => call(&[("read_file", json!({"path": "papers/missing.md"}))]),
                12 | 20 => call(&[(
                    "search_files",
                    json!({"pattern": "spring", "path": format!("papers/tides-{step}.md")}),
                )]),
                ..27 => call(&[(
                    "read_file",
                    json!({"path": format!("papers/tides-{step}.md")}),
                )]),
                _ => call(&["figures", "dates", "sources"].map(task)),
            },
        )
    }))
}

#[test]
#[ignore = "docs/draw runs it"]
fn the_pictures_to_look_at() {
    let unit = json!({"type": "string", "description": "The unit of the heights", "enum": ["metres", "feet"]});
    let schema = json!({"type": "object", "properties": {"port": {"type": "string"}, "unit": unit}, "required": ["port"]});
    let form = json!({"message": "Which table of tides do you want?", "requestedSchema": schema});
    for columns in [40, 120] {
        keep(&editing_a_list(columns).1, "approval", columns);
        let mut desk = Desk::new();
        desk.servers(json!({"files": bundled(&["files"]), "a": desk.server(json!({}))}));
        let _model = long_job(&mut desk);
        let options = ["--delegate", "always", "--context-tokens", "200000"];
        let mut terminal = Terminal::sized(&desk, &options, columns, 80);
        terminal
            .enter("Check my papers")
            .wait(|screen| screen.matches("1 call · Running").count() == 3);
        keep(
            terminal.press("only 2026\r").shows("takes it back"),
            "job",
            columns,
        );

        let _model = desk.script([call(&[("form", json!({"text": form.to_string()}))])]);
        let mut terminal = Terminal::sized(&desk, &[], columns, 40);
        keep(
            terminal.at_prompt().press("/").shows("type to narrow"),
            "menu",
            columns,
        );
        terminal
            .press("\x15")
            .enter("Show the tides")
            .answer("[C]ancel:", "a")
            .answer("required):", "Brest");
        keep(
            terminal.shows("optional):").press("met").shows(": met"),
            "form",
            columns,
        );
    }
}
