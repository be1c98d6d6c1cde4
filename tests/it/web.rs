//! WebFetch against servers on loopback, WebSearch, and PDFs.

use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::json;

use crate::support::{Call, Model, Pit, Reply, assert_has};

fn fetch(url: &str) -> Call {
    ("WebFetch", json!({"url": url, "prompt": "What does it say?"}))
}

/// A page for each text. With `loops`, the first draws a form that draws itself.
fn pdf(texts: &[String], loops: bool) -> Vec<u8> {
    let stream =
        |entries: &str, content: &str| format!("<<{entries}/Length {}>>stream\n{content}\nendstream", content.len());
    let kids: String = (0..texts.len()).map(|n| format!("{} 0 R ", 5 + 2 * n)).collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        format!(
            "<</Type/Pages/Kids[{kids}]/Count {}/MediaBox[0 0 99 99]/Resources<</Font<</F 3 0 R>>/XObject<</X 4 0 R>>>>>>",
            texts.len()
        ),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".into(),
        stream("/Subtype/Form", "/X Do"),
    ];
    for text in texts {
        objects.push(format!("<</Type/Page/Parent 2 0 R/Contents {} 0 R>>", objects.len() + 2));
        objects.push(stream("", &format!("BT /F 9 Tf 5 5 Td ({text}) Tj ET {}", if loops { "/X Do" } else { "" })));
    }
    let (mut file, mut table) = (String::from("%PDF-1.4\n"), String::new());
    for (n, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", n + 1);
    }
    let size = objects.len() + 1;
    format!(
        "{file}xref\n0 {size}\n0000000000 65535 f \n{table}trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{}\n%%EOF",
        file.len()
    )
    .into()
}

struct Site {
    url: String,
    /// The rule that names it.
    rule: String,
    visits: Arc<Mutex<Vec<String>>>,
    _runtime: Model,
}

fn site() -> Site {
    let (owner, visits) = (Model::new([]), Arc::<Mutex<Vec<String>>>::default());
    let seen = visits.clone();
    let handle = move |uri: Uri| async move {
        seen.lock().unwrap().push(uri.to_string());
        let html = |body: Vec<u8>| ([("content-type", "text/html; charset=windows-1252")], body).into_response();
        match uri.path() {
            "/to" => (StatusCode::FOUND, [("location", uri.query().unwrap().to_owned())]).into_response(),
            "/loop" => (StatusCode::FOUND, [("location", "/loop")]).into_response(),
            "/page" => html(b"<script>hidden()</script><h1>Caf\xe9</h1><p>See <a href='/x'>this</a>.".into()),
            "/deep" => html(["<div>".repeat(5000), "<em>".repeat(5000)].concat().into()),
            "/long" => "line\n".repeat(50_000).into_response(),
            "/huge" => vec![b'x'; 11 << 20].into_response(),
            "/pdf" => pdf(&["From the web".into()], false).into_response(),
            _ => (StatusCode::NOT_FOUND, "No such page").into_response(),
        }
    };
    let listener = owner.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    owner.runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(handle)).await });
    Site { url: format!("http://{address}"), rule: format!("WebFetch(domain:{address})"), visits, _runtime: owner }
}

#[test]
fn a_page_comes_as_markdown_within_the_limits() {
    let site = site();
    let paths = ["/to?/page", "/long", "/pdf", "/deep", "/huge", "/gone", "/loop", "/to?file:///etc/hostname"];
    let results =
        Pit::new().results(&["--allowedTools", &site.rule], paths.map(|path| fetch(&format!("{}{path}", site.url))));
    assert_eq!(results[0].text, format!("[Redirected to {}/page]\n# Café\n\nSee [this](/x).", site.url));
    let expected = [
        "bytes left out",
        "From the web",
        "past the limit of 200 elements",
        "limit of 10 MiB",
        "HTTP 404",
        "more than 10 times",
        "only http and https",
    ];
    results[1..].iter().zip(expected).for_each(|(result, wanted)| assert_has(&result.text, wanted));
    assert_eq!(results.iter().filter(|result| result.is_error).count(), 4);
}

#[test]
fn a_local_address_needs_its_own_rule_or_the_person() {
    let (site, pit) = (site(), Pit::new());
    let page = fetch(&format!("{}/page", site.url));
    for flags in [&["--allowedTools", "WebFetch,WebFetch(domain:*)"][..], &["--dangerously-skip-permissions"]] {
        assert_has(
            &pit.results(flags, [page.clone()])[0].text,
            &format!(
                "local or private address, which no rule names), and nobody is here to ask. To allow it: --allowedTools '{}'",
                site.rule
            ),
        );
    }
    assert!(site.visits.lock().unwrap().is_empty());
    let model = Model::calling([fetch(&format!("{}/to?/page", site.url))]);
    let pty = pit.tui(&model, &["go"]);
    pty.answer("fetch from 127.0.0.1", "y");
    assert_has(&model.request(1).results()[0].text, "Café");
}

#[test]
fn each_redirect_is_judged_again() {
    let (first, second, pit) = (site(), site(), Pit::new());
    let onwards = || [fetch(&format!("{}/to?{}/page", first.url, second.url))];
    assert_has(&pit.results(&["--allowedTools", &first.rule], onwards())[0].text, "needs its own consent");
    assert_has(
        &pit.results(&["--allowedTools", "WebFetch(domain:127.0.0.1)", "--disallowedTools", &second.rule], onwards())
            [0]
        .text,
        "Permission denied",
    );
    assert!(second.visits.lock().unwrap().is_empty());
    assert_has(&pit.results(&["--allowedTools", &first.rule, &second.rule], onwards())[0].text, "Café");
}

#[test]
fn rules_by_domain_are_pure_decisions() {
    let pit = Pit::new();
    pit.config(
        "[permissions]\nallow = ['WebFetch(domain:*.example.com)']\ndeny = ['WebFetch(domain:Bad.example.com)']",
    );
    let verdicts = ["a.example.com", "example.com", "BAD.example.com.:8443"]
        .map(|host| pit.check(&format!("WebFetch(https://{host}/)")));
    assert_eq!(verdicts, ["allow", "ask", "deny"]);
}

#[test]
fn a_search_is_a_request_of_its_own_and_is_paid_for() {
    let used = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}});
    let found = json!({"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "Docs", "url": "https://example.com/d"}]});
    let search = ("WebSearch", json!({"query": "rust news", "allowed_domains": ["example.com"]}));
    let (pit, model) = (
        Pit::new(),
        Model::new([Reply::calls([search]), Reply { other: vec![used, found], ..Reply::text("It is out.") }]),
    );
    let run = pit.ask(&model, &["--allowedTools", "WebSearch", "--output-format", "json"], "go");
    assert_eq!(
        model.request(1).body["tools"],
        json!([{"type": "web_search_20250305", "name": "web_search", "max_uses": 5, "allowed_domains": ["example.com"]}])
    );
    assert_eq!(model.last().results()[0].text, "It is out.\n\n- [Docs](https://example.com/d)");
    let cost = serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["total_cost_usd"].as_f64().unwrap();
    assert!((cost - 3.0 * 0.0136 - 0.01).abs() < 1e-9, "{cost}");
    let local = Model::new([]);
    pit.with_env("OLLAMA_HOST", local.url()).ask(&local, &["--model", "ollama/m"], "go");
    assert!(!local.last().tools().contains(&"WebSearch".into()));
}

#[test]
fn read_gives_a_pdfs_text_in_pages_and_survives_a_crafted_one() {
    let pit = Pit::new();
    pit.write("a.pdf", pdf(&(1..=25).map(|n| format!("Words {n}.")).collect::<Vec<_>>(), false));
    pit.write("loop.pdf", pdf(&["x".into()], true));
    pit.write("torn.pdf", "%PDF-1.4\n1 0 obj");
    let calls = [("a", ""), ("a", "22-23"), ("a", "26"), ("a", "x"), ("loop", ""), ("torn", "")];
    let results = pit
        .results(&[], calls.map(|(name, pages)| ("Read", json!({"file_path": format!("{name}.pdf"), "pages": pages}))));
    assert!(results[0].text.ends_with("[Page 20 of 25]\nWords 20.\n\n[Continue with pages 21-25.]\n"), "{results:?}");
    assert!(results[1].text.starts_with("[Page 22 of 25]\nWords 22.") && !results[1].text.contains("Words 24."));
    for (result, wanted) in
        results[2..].iter().zip(["only 25 pages", "as in 3 or 3-7", "Cannot read loop.pdf", "not a usable PDF"])
    {
        assert!(result.is_error && result.text.contains(wanted), "{result:?}");
    }
}
