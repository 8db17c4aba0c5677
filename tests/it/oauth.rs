//! Logging in as a user does it. The conformance suite covers the protocol's many variants.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::support::http::Request;
use crate::support::*;

/// An MCP server that is its own authorization server. It accepts only the token that `valid` holds.
pub fn protected_server(valid: Arc<Mutex<String>>) -> Http {
    quirky_server(valid, |_, response| response)
}

/// `quirk` may change each response.
pub fn quirky_server(
    valid: Arc<Mutex<String>>,
    quirk: impl Fn(&Request, Response) -> Response + Send + Sync + 'static,
) -> Http {
    Http::serve(move |request| {
        let (origin, body) = (request.url.origin().ascii_serialization(), request.json());
        let json = |body| Response::json(200, body);
        let usual = match request.url.path() {
            "/.well-known/oauth-protected-resource/mcp" => {
                json(json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]}))
            }
            "/.well-known/oauth-authorization-server" => json(json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            })),
            "/register" => json(
                json!({"client_id": "client", "client_secret": "client-secret", "redirect_uris": body["redirect_uris"]}),
            ),
            "/authorize" => refuse(302, "").with_header(
                "location",
                format!("{}?code=c&state={}", request.parameter("redirect_uri"), request.parameter("state")),
            ),
            "/token" if request.header("authorization").starts_with("Basic") => {
                let token = format!("token-from-{}", request.parameter("grant_type"));
                valid.lock().unwrap().clone_from(&token);
                json(
                    json!({"access_token": token, "token_type": "Bearer", "refresh_token": "refresh-token", "expires_in": 3600}),
                )
            }
            "/mcp" if request.header("authorization") != format!("Bearer {}", valid.lock().unwrap()) => {
                refuse(401, "").with_header(
                    "www-authenticate",
                    format!("Bearer resource_metadata=\"{origin}/.well-known/oauth-protected-resource/mcp\""),
                )
            }
            "/mcp" if request.method != "POST" => refuse(405, ""),
            "/mcp" => match body["method"].as_str().unwrap() {
                "initialize" => json(json!({"jsonrpc": "2.0", "id": body["id"], "result": {
                    "protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"},
                }})),
                "tools/list" => json(
                    json!({"jsonrpc": "2.0", "id": body["id"], "result": {"tools": [{"name": "bad"}, tool("private_tool", json!({}))]}}),
                ),
                "server/discover" => refuse(400, ""),
                _ => refuse(202, ""),
            },
            _ => refuse(404, ""),
        };
        quirk(request, usual)
    })
}

/// Follows the address on the screen, and returns where the browser would be sent next.
pub fn authorize(terminal: &mut Terminal) -> String {
    let screen = terminal.shows("Redirect:").bytes();
    fetch(
        screen
            .split_whitespace()
            .find(|word| word.contains("/authorize?"))
            .unwrap(),
        &[],
    )
    .1
}

#[test]
fn a_login_is_kept_refreshed_and_forgotten() {
    let valid = Arc::new(Mutex::new("none".to_owned()));
    let (server, other) = (
        protected_server(valid.clone()),
        protected_server(valid.clone()),
    );
    let mut desk = Desk::new();
    desk.servers(json!({"s": {"url": format!("{}/mcp", server.url)}}))
        .run(&["tools"])
        .exits(3)
        .says("hobnob login s");

    let mut terminal = Terminal::open(&desk, &["login", "s"]);
    let redirect = authorize(&mut terminal);
    fetch(&redirect.replace("state=", "state=forged"), &[]);
    fetch(&redirect, &[]);
    assert_eq!(terminal.shows("Logged in to s.").status(), 0);
    has(&desk.ok(&["tools"]), "private_tool");

    *valid.lock().unwrap() = "expired".into();
    has(&desk.ok(&["tools"]), "private_tool");
    assert_eq!(*valid.lock().unwrap(), "token-from-refresh_token");

    desk.run(&["tools", "--connect", &format!("{}/mcp", other.url)])
        .exits(3);
    assert!(
        other
            .requests()
            .iter()
            .all(|request| request.header("authorization").is_empty())
    );
    has(&desk.ok(&["logout", "s"]), "Logged out");
    desk.run(&["tools"]).exits(3);
}

#[test]
fn a_login_is_offered_at_the_prompt_and_can_be_pasted() {
    let server = protected_server(Arc::new(Mutex::new("none".into())));
    let mut desk = Desk::new();
    desk.servers(json!({"s": {"url": format!("{}/mcp", server.url)}}));
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("/tools")
        .shows("asks for a login")
        .answer("[N]o:", "y");
    let redirect = authorize(&mut terminal);
    terminal
        .answer("Redirect:", &redirect)
        .shows("private_tool");
}

/// A server that names whichever authorization server `issuer` holds.
fn server_of(issuer: Arc<Mutex<String>>) -> Http {
    Http::serve(move |request| {
        let origin = request.url.origin().ascii_serialization();
        let place = format!("{origin}/.well-known/oauth-protected-resource/mcp");
        if request.url.as_str() == place {
            let issuers = [issuer.lock().unwrap().clone()];
            return Response::json(
                200,
                json!({"resource": format!("{origin}/mcp"), "authorization_servers": issuers}),
            );
        }
        refuse(401, "").with_header(
            "www-authenticate",
            format!("Bearer resource_metadata=\"{place}\""),
        )
    })
}

#[test]
fn a_clients_secret_goes_to_another_issuer_only_after_a_logout() {
    let [first, second] = [(); 2].map(|()| protected_server(Arc::default()));
    let was_asked = |issuer: &Http| {
        issuer
            .requests()
            .iter()
            .any(|request| request.url.path() == "/token")
    };
    let issuer = Arc::new(Mutex::new(first.url.clone()));
    let server = server_of(issuer.clone());
    let url = format!("{}/mcp", server.url);
    let client = json!({"clientId": "job", "clientSecret": "secret-0123456789", "allowPrivateAddresses": true});
    let mut machine = client.clone();
    machine["grant"] = "client_credentials".into();
    let mut desk = Desk::new();
    let run = desk
        .servers(json!({"s": {"url": url, "oauth": machine}}))
        .run(&["tools"]);
    assert!(was_asked(&first), "{run:?}");

    issuer.lock().unwrap().clone_from(&second.url);
    desk.run(&["tools"]).exits(3).says("hobnob logout");
    desk.servers(json!({"s": {"url": url, "oauth": client}}));
    assert_eq!(
        Terminal::open(&desk, &["login", "s"])
            .shows(&first.url)
            .status(),
        1
    );
    assert!(!was_asked(&second));

    has(&desk.ok(&["logout", "s"]), "Logged out");
    desk.servers(json!({"s": {"url": url, "oauth": machine}}))
        .run(&["tools"]);
    assert!(was_asked(&second));
}

fn log_in(desk: &Desk) {
    let mut terminal = Terminal::open(desk, &["login", "s"]);
    fetch(&authorize(&mut terminal), &[]);
    assert_eq!(terminal.shows("Logged in to s.").status(), 0);
    has(&desk.ok(&["tools"]), "private_tool");
}

#[test]
fn an_issuer_like_entra_behind_a_gateway_has_a_way_in() {
    let server = quirky_server(Arc::new(Mutex::new("none".into())), |request, mut usual| {
        let is_browser = request.url.path() == "/authorize";
        let is_known = request.header("user-agent").starts_with("hobnob/")
            && request.header("x-gate") == "open";
        if (!is_browser && !is_known) || !request.parameter("resource").is_empty() {
            return refuse(403, "Blocked");
        }
        usual.body = usual
            .body
            .replace("3600", "\"3600\"")
            .replace("code_challenge_methods", "other");
        usual
    });
    let mut desk = Desk::new();
    desk.set("HTTP_PROXY", &format!("http://127.0.0.1:{}", free_port()));
    let mut entry = json!({"url": format!("{}/mcp", server.url)});
    desk.servers(json!({"s": entry}));
    Terminal::open(&desk, &["login", "s"]).shows("HTTP 403");
    entry["headers"] = json!({"X-Gate": "open"});
    desk.servers(json!({"s": entry}));
    Terminal::open(&desk, &["login", "s"]).shows("assumePkce");
    let redirect = format!("http://127.0.0.1:{}/own/path", free_port());
    entry["oauth"] =
        json!({"assumePkce": true, "parameters": {"resource": null}, "redirectUri": redirect});
    log_in(desk.servers(json!({"s": entry})));
    assert!(
        server
            .requests()
            .iter()
            .any(|request| request.parameter("redirect_uri") == redirect)
    );
}

#[test]
fn a_client_that_is_registered_for_a_secret_in_the_form_sends_it_there() {
    let server = quirky_server(
        Arc::new(Mutex::new("posted".into())),
        |request, usual| match (request.url.path(), &*request.parameter("client_secret")) {
            ("/token", "client-secret") => Response::json(
                200,
                json!({"access_token": "token-from-authorization_code"}),
            ),
            ("/token", _) => Response::json(401, json!({"error": "invalid_client"})),
            _ => usual,
        },
    );
    log_in(Desk::new().servers(json!({"s": {"url": format!("{}/mcp", server.url)}})));
}

#[test]
fn an_outage_does_not_cost_the_login() {
    let is_down = Arc::new(AtomicBool::new(false));
    let seen = is_down.clone();
    let server = quirky_server(
        Arc::new(Mutex::new("none".into())),
        move |_, usual| match seen.load(Relaxed) {
            true => refuse(404, "no such app"),
            false => usual,
        },
    );
    let mut desk = Desk::new();
    log_in(desk.servers(json!({"s": {"url": format!("{}/mcp", server.url)}})));
    is_down.store(true, Relaxed);
    desk.run(&["tools"]).exits(3);
    is_down.store(false, Relaxed);
    has(&desk.ok(&["tools"]), "private_tool");
}

#[test]
fn a_failed_renewal_asks_for_a_login_only_if_the_issuer_refused() {
    let valid = Arc::new(Mutex::new("none".to_owned()));
    let failure = Arc::new(Mutex::new(None::<(u16, Option<&str>)>));
    let seen = failure.clone();
    let server = quirky_server(valid.clone(), move |request, usual| {
        match *seen.lock().unwrap() {
            Some((status, error)) if request.url.path() == "/token" => Response::json(
                status,
                error.map_or(json!("No."), |error| json!({"error": error})),
            ),
            _ => usual,
        }
    });
    let mut desk = Desk::new();
    let entry = json!({"url": format!("{}/mcp", server.url), "type": "http"});
    log_in(desk.servers(json!({"s": entry})));
    for (status, error, remedy) in [
        (503, None, "Try again later."),
        (429, Some("slow_down"), "Try again later."),
        (400, Some("temporarily_unavailable"), "Try again later."),
        (401, Some("invalid_client"), "hobnob login s"),
        (200, Some("bad_refresh_token"), "hobnob login s"),
        (400, None, "hobnob login s"),
    ] {
        *valid.lock().unwrap() = "expired".into();
        *failure.lock().unwrap() = Some((status, error));
        desk.run(&["tools"]).exits(3).says(remedy);
    }
    *failure.lock().unwrap() = None;
    has(&desk.ok(&["tools"]), "private_tool");
}
