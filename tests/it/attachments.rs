//! Attaching files and folders with `@`.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{GenericImageView, RgbaImage};

use crate::support::cache::reply_in;
use crate::support::*;

#[test]
fn a_large_attachment_can_be_stopped() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.write("big.txt", "word ".repeat(2000));
    let mut terminal = Terminal::open(&desk, &["--context-tokens", "5000"]);
    terminal
        .enter("see @big.txt")
        .shows("% of the window")
        .answer("[N]o:", "n")
        .wait(|screen| screen.ends_with("You: see @big.txt"));
    assert!(model.posts().is_empty());
}

#[test]
fn a_mention_that_attaches_nothing_is_said_only_if_it_looks_like_a_path() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Hi.")]);
    desk.write("data/prices.csv", "");
    let run = desk
        .pipe(
            &[],
            "/etc/hosts @data/price.csv, @data and @ada or @types/node\n",
        )
        .exits(0);
    lacks(
        &run.says("@data/price.csv names no file")
            .says("@data is a folder")
            .err
            .replace("@data", ""),
        "@",
    );
}

#[test]
fn a_pdf_gives_its_text_and_a_page_that_crashes_the_decoder_costs_only_itself() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    let broken = "BT /Missing 12 Tf (x) Tj ET";
    let pages = [
        &pdf::showing("High water"),
        broken,
        "",
        &pdf::showing("at noon"),
    ];
    desk.write("tides.pdf", pdf::with_pages(&pages));
    desk.run(&["ask", "Read @tides.pdf."])
        .exits(0)
        .says("These pages of tides.pdf give no text: 2, 3.");
    has(
        &model.contents("user")[0],
        "[Page 1]\nHigh water\n\n[Page 2 could not be read.]\n\n[Page 3 has no text. It may be a picture.]\n\n[Page 4]\nat noon",
    );
}

#[test]
fn a_scan_says_so_and_goes_only_to_an_api_that_takes_it() {
    let mut desk = Desk::new();
    let replies = [reply_in("messages", None), say("Hi.")];
    let model = desk.script(replies);
    desk.write("scan.pdf", pdf::with_pages(&[""]));
    let ask = |api| {
        desk.run(&["--api", api, "ask", "@scan.pdf"])
            .says("has no text, and may be a scan")
    };
    ask("chat").exits(1);
    ask("messages").exits(0);
    assert_eq!(
        model.last()["messages"][0]["content"][1]["type"],
        "document"
    );
    desk.ok(&["--api", "chat", "-m", "m", "-c", "ask", "And now?"]);
    has(&model.contents("user")[0], "does not take it");
}

#[test]
fn a_bad_file_gets_a_clear_error() {
    let mut desk = Desk::new();
    let model = desk.script([]);
    let mut vast = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\x01\0\0\0\x01\0\0".to_vec();
    vast.resize(100, 0);
    let mut torn = b"\xff\xd8\xff".to_vec();
    torn.resize(4_000_000, 7);
    let cases = [
        (
            b"%PDF-1.7\nnonsense".to_vec(),
            "cannot read the PDF file: it is damaged",
        ),
        (vast, "over the limit of 250 million pixels"),
        (torn, "cannot read the image file: it is damaged"),
        (b"\xff\xd8\xff\xe0".to_vec(), "its end is missing"),
    ];
    for (content, words) in cases {
        desk.write("file", content);
        desk.run(&["ask", "@file"]).exits(1).says(words);
    }
    assert!(model.posts().is_empty());
}

#[test]
fn a_large_photo_is_scaled_down_onto_white() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    RgbaImage::new(9_000, 90)
        .save(desk.folder.join("wide.png"))
        .unwrap();
    desk.run(&["ask", "@wide.png"]).exits(0).says("scaled down");
    let url = model.last()["messages"][1]["content"][1]["image_url"]["url"].take();
    let data = url
        .as_str()
        .unwrap()
        .strip_prefix("data:image/jpeg;base64,");
    let sent = image::load_from_memory(&BASE64_STANDARD.decode(data.unwrap()).unwrap()).unwrap();
    assert_eq!(sent.dimensions(), (2_000, 20));
    assert_eq!(sent.get_pixel(5, 5).0, [255; 4]);
}

#[test]
fn a_folder_gives_its_text_and_names_what_it_leaves_out() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.write("notes/a.md", "Assam");
    desk.write(
        "notes/deep/b.pdf",
        pdf::with_pages(&[&pdf::showing("Bancha")]),
    );
    desk.write("notes/.gitignore", "*.log\n.gitignore");
    desk.write("notes/c.log", "IGNORED");
    desk.write("notes/.env", "PRIVATE");
    desk.write("notes/d.bin", [0, 1]);
    desk.run(&["ask", "Sum up @notes/, please."])
        .exits(0)
        .says("attached notes/, 2 files")
        .says("notes/.env (keys), notes/d.bin (not text)");
    let sent = &model.contents("user")[0];
    has(sent, "notes/a.md:\n<attachment>\nAssam");
    has(sent, "Bancha");
    lacks(sent, "IGNORED");
    lacks(sent, "PRIVATE");
}

#[test]
fn an_image_that_is_also_structured_content_is_sent_once() {
    let mut desk = Desk::with_server(json!({}));
    let data = BASE64_STANDARD.encode([b"\x89PNG".as_slice(), &[0xff; 200]].concat());
    let image = json!({"type": "image", "mimeType": "image/png", "data": data});
    let result = json!({"content": [image], "structuredContent": {"page": 7, "picture": image}});
    let model = desk.script([returning(result), say("Done.")]);
    desk.ok(&["ask", "Go."]);
    assert_eq!(
        model.last()["messages"][4]
            .to_string()
            .matches(&data)
            .count(),
        1
    );
    lacks(&model.contents("tool")[0], &data);
    has(&model.contents("tool")[0], r#""page":7"#);
}
