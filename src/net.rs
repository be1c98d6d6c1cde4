//! What every HTTP client of the program has in common: its name, proxies and certificates.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, Identity, NoProxy, Proxy, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"];
const CERTIFICATE_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"];
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

pub fn is_proxy_variable(name: &str) -> bool {
    PROXY_VARIABLES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// The proxy and certificate variables, by their upper-case names. A value from the settings wins over the environment's.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<&'static str, Variable>);

#[derive(Clone)]
struct Variable {
    value: String,
    /// The file and line that set it. None for the process environment.
    source: Option<String>,
}

/// A proxy URL can hold a password.
impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl Variables {
    pub fn from_environment() -> Self {
        let mut variables = BTreeMap::new();
        for name in PROXY_VARIABLES.into_iter().chain(CERTIFICATE_VARIABLES) {
            let mut values = [name, &name.to_lowercase()].map(std::env::var).into_iter().flatten();
            if let Some(value) = values.find(|value| !value.trim().is_empty()) {
                variables.insert(name, Variable { value, source: None });
            }
        }
        Self(variables)
    }

    /// Applies a variable of a settings file, if it is one of these. An empty value unsets it.
    pub fn set(&mut self, name: &str, value: &str, source: &dyn fmt::Display) {
        let mut known_names = PROXY_VARIABLES.into_iter().chain(CERTIFICATE_VARIABLES);
        if let Some(name) = known_names.find(|known| known.eq_ignore_ascii_case(name)) {
            self.0.insert(name, Variable { value: value.into(), source: Some(source.to_string()) });
        }
    }

    /// Whether a default `reqwest` client may behave differently from one that `builder` makes.
    pub fn is_customized(&self) -> bool {
        !self.0.is_empty()
    }

    /// Fails if a proxy variable is not a proxy URL, since requests would otherwise bypass it.
    pub fn check(&self) -> Result<(), String> {
        self.build_proxies().map(drop)
    }

    fn get(&self, name: &str) -> Option<&str> {
        Some(self.0.get(name)?.value.trim()).filter(|value| !value.is_empty())
    }

    fn is_from_settings(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|variable| variable.source.is_some())
    }

    fn describe_error(&self, name: &str, message: &str) -> String {
        let source = self.0.get(name).and_then(|variable| variable.source.as_ref());
        format!("{}{name}: {message}", source.map(|source| format!("{source}: env.")).unwrap_or_default())
    }

    fn parse_proxy_url(&self, name: &str) -> Result<Option<Url>, String> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let url = Url::parse(&if value.contains("://") { value.into() } else { format!("http://{value}") }).ok();
        let has_host = |url: &Url| url.host_str().is_some_and(|host| !host.contains(['$', '"', '\'']));
        match url.filter(|url| PROXY_SCHEMES.contains(&url.scheme()) && has_host(url)) {
            Some(url) => Ok(Some(url)),
            None => {
                Err(self.describe_error(name, "it is not a proxy URL; write http://HOST:PORT or socks5://HOST:PORT"))
            }
        }
    }

    fn build_proxies(&self) -> Result<Vec<Proxy>, String> {
        let all = self.parse_proxy_url("ALL_PROXY")?;
        let http = self.parse_proxy_url("HTTP_PROXY")?;
        // In Claude Code's settings, HTTP_PROXY alone also covers HTTPS.
        let fallback = http.clone().filter(|_| self.is_from_settings("HTTP_PROXY"));
        let https = self.parse_proxy_url("HTTPS_PROXY")?.or(all.clone()).or(fallback);
        let exceptions = self.get("NO_PROXY").unwrap_or_default().replace(char::is_whitespace, ",");
        let exceptions: Vec<_> = exceptions.split(',').filter(|host| !host.is_empty()).collect();
        let mut proxies = Vec::new();
        for proxy in [https.map(Proxy::https), http.or(all).map(Proxy::http)].into_iter().flatten() {
            let proxy = proxy.map_err(|error| format!("Cannot use the proxy: {}", cause(&error)))?;
            proxies.push(proxy.no_proxy(NoProxy::from_string(&exceptions.join(","))));
        }
        Ok(proxies)
    }

    /// Returns the certificates that the settings put in place of the system's. The TLS library itself reads these
    /// variables from the process environment.
    fn load_root_certificates(&self) -> Result<Option<Vec<Certificate>>, String> {
        let names = ["SSL_CERT_FILE", "SSL_CERT_DIR"];
        let Some(name) = names.into_iter().find(|name| self.is_from_settings(name) && self.get(name).is_some()) else {
            return Ok(None);
        };
        let [file, directory] = names.map(|name| self.get(name).map(Path::new));
        let loaded = rustls_native_certs::load_certs_from_paths(file, directory);
        let roots: Vec<_> = loaded.certs.iter().filter_map(|der| Certificate::from_der(der).ok()).collect();
        if roots.is_empty() {
            let reason = loaded.errors.first().map_or("it holds no PEM certificates".into(), ToString::to_string);
            return Err(self.describe_error(name, &reason));
        }
        Ok(Some(roots))
    }

    fn load_client_identity(&self) -> Result<Option<Identity>, String> {
        let names = ["CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"];
        let mut pem = Vec::new();
        for name in names {
            let Some(path) = self.get(name) else { continue };
            pem.extend(std::fs::read(path).map_err(|error| self.describe_error(name, &format!("{path}: {error}")))?);
            pem.push(b'\n');
        }
        let fix = "name a PEM certificate in it, and its unencrypted PEM key in CLAUDE_CODE_CLIENT_KEY";
        (!pem.is_empty()).then(|| Identity::from_pem(&pem).map_err(|_| self.describe_error(names[0], fix))).transpose()
    }
}

/// Loading the system's certificates is slow, so it is left out where nothing is `secure`.
pub fn builder(ca_files: &[PathBuf], variables: &Variables, secure: bool) -> Result<ClientBuilder, String> {
    let mut roots = Vec::new();
    for path in ca_files {
        let unusable = |why: String| format!("Cannot use the certificates in {}: {why}", path.display());
        let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
        let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
        roots.extend(found.ok_or_else(|| unusable("it is not a PEM file with certificates".into()))?);
    }
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("triptych/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    // Without any proxy variable, reqwest uses the system's proxy settings.
    if PROXY_VARIABLES[..3].iter().any(|name| variables.0.contains_key(name)) {
        builder = builder.no_proxy();
        for proxy in variables.build_proxies()? {
            builder = builder.proxy(proxy);
        }
    }
    let is_secure_proxy = |name| variables.get(name).is_some_and(|proxy| proxy.starts_with("https:"));
    if !secure && !["HTTP_PROXY", "ALL_PROXY"].into_iter().any(is_secure_proxy) {
        return Ok(builder.tls_certs_only(roots));
    }
    if let Some(identity) = variables.load_client_identity()? {
        builder = builder.identity(identity);
    }
    Ok(match variables.load_root_certificates()? {
        Some(replacement) => builder.tls_certs_only(replacement.into_iter().chain(roots)),
        None => builder.tls_certs_merge(roots),
    })
}

/// The innermost error, which says what happened and does not repeat the address.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
