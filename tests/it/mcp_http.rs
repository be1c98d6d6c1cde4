//! MCP over HTTP: headers, redirects and OAuth, against a scripted server.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use reqwest::Url;
use serde_json::{Value, json};

use crate::mcp::{ALLOW, call};
use crate::support::{Model, Pit, Server, assert_has, tool};

#[derive(Default)]
struct Desk {
    /// The one token that is good now. None lets everybody in.
    token: Option<String>,
    issued: usize,
    /// The path, headers and body of each request.
    seen: Vec<(String, HeaderMap, String)>,
}

struct Site {
    url: String,
    desk: Arc<Mutex<Desk>>,
    _runtime: tokio::runtime::Runtime,
}

/// An MCP server and its own authorization server.
fn site(token: Option<&str>) -> Site {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let desk = Arc::new(Mutex::new(Desk { token: token.map(Into::into), ..Desk::default() }));
    let (base, shared, server) = (url.clone(), desk.clone(), Server::new([tool("t")]));
    let handle = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
        let mut desk = shared.lock().unwrap();
        desk.seen.push((uri.path().into(), headers.clone(), body.clone()));
        let bare = |status: u16, name, value: &str| {
            Response::builder().status(status).header(name, value).body(String::new()).unwrap()
        };
        let json = |value: Value| {
            Response::builder().header("content-type", "application/json").body(value.to_string()).unwrap()
        };
        let is_let_in = desk
            .token
            .as_ref()
            .is_none_or(|token| headers.get("authorization").is_some_and(|it| *it == format!("Bearer {token}")));
        match uri.path() {
            "/mcp" if !is_let_in => {
                bare(401, "www-authenticate", &format!("Bearer resource_metadata=\"{base}/about\""))
            }
            "/mcp" if method == Method::POST => {
                server.answer(&serde_json::from_str(&body).unwrap()).map_or_else(|| bare(202, "x", ""), json)
            }
            "/huge" if method == Method::POST => {
                let answer = server.answer(&serde_json::from_str(&body).unwrap());
                match (body.contains("tools/call"), uri.query()) {
                    (true, Some(kind)) => {
                        let text = format!("data: {}", "x".repeat(33 << 20));
                        Response::builder().header("content-type", kind).body(text).unwrap()
                    }
                    _ => answer.map_or_else(|| bare(202, "x", ""), json),
                }
            }
            "/odd" if desk.seen.len() <= 2 => bare(503, "x", ""),
            "/odd" if method == Method::POST => {
                let (message, session): (Value, _) = (serde_json::from_str(&body).unwrap(), desk.issued.to_string());
                let (status, kind, text) = match server.answer(&message) {
_ if headers.get("mcp-session-id").is_some_and(|it| *it != session) => (400, "application/json", json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32000, "message": "Bad Request: No valid session ID provided"}}).to_string()),
Some(answer) => (200, "text/event-stream", format!("event: ping\ndata: ping\n\ndata: a log line\n\ndata: {answer}\n\n")),
None => (202, "text/plain", String::new()),
};
                // It restarts after each call.
                desk.issued += usize::from(status == 200 && message["method"] == "tools/call");
                Response::builder()
                    .status(status)
                    .header("content-type", kind)
                    .header("mcp-session-id", session)
                    .body(text)
                    .unwrap()
            }
            "/moved" => bare(307, "location", uri.query().unwrap()),
            "/about" => json(json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]})),
            "/.well-known/oauth-authorization-server" => json(json!({
                "issuer": base, "authorization_endpoint": format!("{base}/authorize"), "token_endpoint": format!("{base}/token"),
                "registration_endpoint": format!("{base}/register"), "code_challenge_methods_supported": ["S256"],
                "response_types_supported": ["code"], "token_endpoint_auth_methods_supported": ["client_secret_post"],
            })),
            "/register" => json(json!({"client_id": "me", "client_secret": "hush", "redirect_uris": []})),
            "/token"
                if body.contains("client_secret=hush")
                    && (body.contains("code=yes") || body.contains(&format!("=refresh{}", desk.issued))) =>
            {
                desk.issued += 1;
                desk.token = Some(format!("access{}", desk.issued));
                json(
                    json!({"access_token": desk.token, "token_type": "Bearer", "refresh_token": format!("refresh{}", desk.issued)}),
                )
            }
            _ => bare(405, "x", ""),
        }
    };
    runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(handle)).await });
    Site { url, desk, _runtime: runtime }
}

/// Does what the browser does once the person has agreed, after two visits that are not the login's.
fn come_back(login: &str) {
    let login = Url::parse(login.trim()).unwrap();
    let field = |wanted| login.query_pairs().find(|(name, _)| name == wanted).unwrap().1.into_owned();
    let address = Url::parse(&field("redirect_uri")).unwrap().socket_addrs(|| None).unwrap();
    let _idle = std::net::TcpStream::connect(&*address).unwrap();
    for (state, status) in [("forged".into(), "404"), (field("state"), "200")] {
        let (mut socket, mut page) = (std::net::TcpStream::connect(&*address).unwrap(), String::new());
        write!(socket, "GET /callback?code=yes&state={state} HTTP/1.1\r\nhost: x\r\n\r\n").unwrap();
        socket.read_to_string(&mut page).unwrap();
        assert_has(&page, status);
    }
}

#[test]
fn headers_go_to_their_server_alone() {
    let (own, other) = (site(Some("static-token")), site(None));
    let pit = Pit::new().with_env("TOKEN", "static-token");
    let entry = |to: &str| {
        json!({
            "type": "http", "url": format!("{}/moved?{to}/mcp", own.url), "headersHelper": "echo '{\"x-made\": \"now\"}'",
            "headers": {"Authorization": "Bearer ${TOKEN}", "x-key": "[${ANTHROPIC_API_KEY}]"},
        })
    };
    let wrong = json!({"url": format!("{}/mcp", own.url), "headers": {"authorization": "Bearer old"}});
    let split = json!({"url": format!("{}/mcp", other.url), "headers": {"x": "a\r\nx-more: b"}});
    pit.servers(json!({"s": entry(&own.url), "away": entry(&other.url), "wrong": wrong, "split": split}));
    let model = Model::calling([call("mcp__s__t")]);
    let stderr = pit.headless(&model, &ALLOW).assert_ok().stderr;
    assert_eq!(model.last().results()[0].text, "t {}");
    [
        "away: it answered HTTP 307",
        "wrong: it refused the credentials",
        "split: its header `x`",
        "ANTHROPIC_API_KEY is never sent",
    ]
    .into_iter()
    .for_each(|why| assert_has(&stderr, why));
    let desk = own.desk.lock().unwrap();
    let headers = &desk.seen.iter().find(|(.., body)| body.contains("tools/call")).unwrap().1;
    assert_eq!([&headers["x-key"], &headers["x-made"]], ["[]", "now"]);
    assert!(other.desk.lock().unwrap().seen.is_empty());
}

#[test]
fn a_login_is_stored_privately_refreshed_and_bound_to_its_address() {
    let (site, other) = (site(Some("none yet")), site(None));
    let pit = Pit::serving(json!({"url": format!("{}/mcp", site.url)})).with_env("BROWSER", "true");
    assert_has(&pit.headless(&Model::new([]), &[]).stderr, "run `triptych mcp login s`");

    let mut login = pit.triptych(&Model::new([]), &["mcp", "login", "s"]);
    let mut login = login.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    come_back(&BufReader::new(login.stderr.take().unwrap()).lines().nth(1).unwrap().unwrap());
    assert_has(
        &String::from_utf8(login.wait_with_output().unwrap().stdout).unwrap(),
        "Logged in.\n✓ s  connected: 1 tool",
    );
    let dir = pit.data_dir().join("mcp-logins");
    let file = dir.read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!([&dir, &file].map(|path| path.metadata().unwrap().permissions().mode() & 0o777), [0o700, 0o600]);
    assert_has(&pit.run(&["permissions", "check", &format!("Read({})", file.display())]).stdout, "secret");

    for round in 2..4 {
        site.desk.lock().unwrap().token = Some("expired".into());
        assert_eq!(pit.results(&ALLOW, [call("mcp__s__t")])[0].text, "t {}");
        assert_has(&std::fs::read_to_string(&file).unwrap(), &format!("refresh{round}"));
    }
    let elsewhere = json!({"mcpServers": {"s": {"url": format!("{}/mcp", other.url)}}}).to_string();
    assert_has(&pit.run(&["mcp", "list", "--mcp-config", &elsewhere]).stdout, "connected");
    assert!(other.desk.lock().unwrap().seen.iter().all(|(_, headers, _)| !headers.contains_key("authorization")));

    std::fs::write(&file, include_str!("../fixtures/mcp-login-v1.json").replace("https://auth.example.com", &site.url))
        .unwrap();
    site.desk.lock().unwrap().token = Some("stored-token".into());
    assert_has(&pit.run(&["mcp", "list"]).stdout, "connected");
    assert_has(&pit.run(&["mcp", "logout", "s"]).stdout, "Removed");
    assert_has(&pit.run(&["mcp", "list"]).stdout, "needs a login");
}

#[test]
fn the_screen_can_log_in() {
    let site = site(Some("none yet"));
    let pit = Pit::serving(json!({"url": format!("{}/mcp", site.url)})).with_env("BROWSER", "browse");
    pit.stand_in("browse");
    let model = Model::calling([call("mcp__s__t")]);
    let pty = pit.tui(&model, &ALLOW);
    pty.wait_for("it needs a login");
    pty.submit("/mcp s");
    pty.wait_for("l log in");
    pty.press("l", "log in with your browser");
    come_back(&pit.pid("../browse.ran"));
    pty.wait_for("connected, with 1 tool");
    pty.submit("go");
    pty.wait_for_end("FINISHED");
    assert_eq!(model.last().results()[0].text, "t {}");
}

#[test]
fn a_server_that_wakes_slowly_sends_stray_events_and_forgets_its_sessions_works() {
    let site = site(None);
    let results = Pit::serving(json!({"url": format!("{}/odd", site.url)}))
        .results(&ALLOW, [call("mcp__s__t"), call("mcp__s__t")]);
    assert_eq!([&results[0].text, &results[1].text], ["t {}"; 2]);
    assert_eq!(site.desk.lock().unwrap().issued, 2);
}

#[test]
fn an_answer_over_the_limit_says_so_as_a_body_and_as_an_event() {
    for kind in ["application/json", "text/event-stream"] {
        let (site, model) = (site(None), Model::calling([call("mcp__s__t")]));
        Pit::serving(json!({"url": format!("{}/huge?{kind}", site.url)})).headless(&model, &ALLOW).assert_ok();
        assert_has(&model.last().results()[0].text, "a message over the limit of 32 MiB");
    }
}
