//! Scripts over real servers.

use super::*;

fn result_of(desk: &mut Desk, code: &str) -> String {
    let model = desk.script([call(&[("run_script", json!({"code": code}))]), say("Done.")]);
    desk.ok(&["ask", "--scripts", "always", "go"]);
    model.contents("tool").remove(0)
}

#[test]
#[ignore = "second tier"]
fn a_script_fans_out_over_the_filesystem_server() {
    let mut desk = real_desk();
    for number in 1..=200 {
        desk.write(&format!("notes/{number}.txt"), number.to_string());
    }
    desk.servers(json!({"f": {"command": "mcp-server-filesystem", "args": [desk.folder.join("notes")], "autoApprove": ["list_directory", "read_text_file"]}}));
    let code =
        "const names = (await tools.list_directory({path: '.'})).content.match(/\\d+\\.txt/g);
        const files = await Promise.all(names.map(path => tools.read_text_file({path})));
        return files.reduce((sum, file) => sum + Number(file.content), 0)";
    assert_eq!(
        result_of(&mut desk, code),
        "20100\n[The script made 201 calls.]"
    );
}
