//! Proxies, certificates and servers that are not there.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::support::{Model, Pit, Run};

/// Puts TLS in front of the model. With `tunnel`, it is a proxy that expects CONNECT first. Returns its certificate too.
pub fn secure(model: &Model, tunnel: bool) -> (SocketAddr, String) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "model.invalid".into()]).unwrap();
    let key = issued.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key)
        .unwrap();
    let (acceptor, behind) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), model.address);
    let listener = model.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    model.runtime.spawn(async move {
        loop {
            let mut client = BufReader::new(listener.accept().await.unwrap().0);
            if tunnel {
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    client.read_line(&mut head).await.unwrap();
                }
                assert!(head.starts_with("CONNECT model.invalid:443"));
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            }
            if let Ok(mut client) = acceptor.accept(client).await {
                let _ =
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(behind).await.unwrap()).await;
            }
        }
    });
    (address, issued.cert.pem())
}

#[test]
fn an_unknown_issuer_is_refused_until_its_root_is_given() {
    let model = Model::new([]);
    let (address, root) = secure(&model, false);
    let pit = Pit::new().with_env("ANTHROPIC_BASE_URL", format!("https://{address}/v1/"));
    pit.headless(&model, &[]).assert_fails(1, &["Cannot trust", "ca_file"]);
    pit.config("[network]\nca_file = '~/root.pem'");
    pit.headless(&model, &[]).assert_fails(1, &["root.pem"]);
    pit.write("../root.pem", root);
    pit.headless(&model, &[]).assert_ok();
    assert_eq!(model.count(), 1);
}

#[test]
fn https_goes_through_a_proxy_with_a_root_from_the_environment() {
    let model = Model::new([]);
    let (proxy, root) = secure(&model, true);
    for variable in
        ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"].into_iter().take(if cfg!(target_os = "linux") { 2 } else { 1 })
    {
        let pit = Pit::new()
            .with_env("ANTHROPIC_BASE_URL", "https://model.invalid")
            .with_env("HTTPS_PROXY", format!("http://{proxy}"));
        let root = pit.write("../root.pem", &root);
        assert_eq!(pit.with_env(variable, root).headless(&model, &[]).assert_ok().stdout, "FINISHED\n");
    }
}

#[test]
fn http_goes_through_a_proxy_unless_no_proxy_says_otherwise() {
    let (proxy, direct) = (Model::new([]), Model::new([]));
    let pit = Pit::new().with_env("HTTP_PROXY", proxy.url());
    pit.headless(&direct, &[]).assert_ok();
    assert_eq!(proxy.last().uri.to_string(), direct.url() + "/v1/messages");
    pit.with_env("NO_PROXY", "127.0.0.1").headless(&direct, &[]).assert_ok();
    assert_eq!((proxy.count(), direct.count()), (1, 1));
}

#[test]
fn a_server_that_never_answers_is_not_asked_twice() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let pit = Pit::new().with_env("ANTHROPIC_BASE_URL", format!("http://{}", silent.local_addr().unwrap()));
    pit.config("[network]\nfirst_byte_timeout_secs = 1");
    let run = pit.headless(&Model::new([]), &[]);
    run.assert_fails(1, &["No answer within 1 s"]);
    assert!(!run.stderr.contains("Retrying"));
}

#[test]
fn a_token_and_custom_headers_are_sent() {
    let (pit, model) =
        (Pit::new().with_env("ANTHROPIC_API_KEY", "").with_env("ANTHROPIC_AUTH_TOKEN", " token\n"), Model::new([]));
    pit.with_env("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a\r\n\nX-Route:b").headless(&model, &[]).assert_ok();
    let headers = model.last().headers;
    assert_eq!(
        ["authorization", "x-team", "x-route"].map(|name| headers[name].to_str().unwrap()),
        ["Bearer token", "a", "b"]
    );
}

#[test]
fn without_a_key_nothing_is_sent() {
    let pit = Pit::new().with_env("ANTHROPIC_API_KEY", "");
    Run::of(pit.bare().args(["-p", "go"]), b"").assert_fails(1, &["No API key", "ANTHROPIC_API_KEY"]);
}
