//! Fetching an address: rules by domain, and care with those that are not on the internet.

use std::net::IpAddr;

use reqwest::Url;

use super::finding::{Finding, strictest};
use super::rule::Scope;
use super::{Policy, Rule, Wildcard};
use crate::protocol::{Call, Ruling};

/// What follows `domain:` in a rule.
#[derive(Clone, Debug)]
pub struct Domain {
    host: String,
    port: Option<u16>,
}

pub fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

/// Whether it can be anything but a machine on the internet.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_reserved =
                matches!(v4.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            is_reserved || v4.is_private() || v4.is_loopback() || v4.is_link_local()
        }
        IpAddr::V6(v6) => match v6.segments() {
            // These carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_private(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()))
            }
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

/// By its name alone. Others may turn out to be, once they are looked up.
pub fn looks_private(url: &Url) -> bool {
    let host = host(url);
    let is_local_name = || {
        !host.contains('.')
            || [".localhost", ".local", ".internal", ".lan", ".home.arpa"].iter().any(|end| host.ends_with(end))
    };
    host.trim_matches(['[', ']']).parse().map_or_else(|_| is_local_name(), is_private)
}

impl Domain {
    /// People also paste a whole address here.
    pub fn new(written: &str) -> Result<Self, String> {
        let bare = written.trim().rsplit("://").next().unwrap_or_default();
        // A star is no part of a name, so a letter that is stands in while the library reads it.
        let url = Url::parse(&format!("ws://{}", bare.replace('*', "0star0"))).map_err(|error| error.to_string())?;
        let port = url.port().or(bare.split('/').next().is_some_and(|host| host.ends_with(":80")).then_some(80));
        Ok(Self { host: host(&url).replace("0star0", "*"), port })
    }

    fn matches(&self, url: &Url) -> bool {
        let (wanted, labels): (Vec<_>, Vec<_>) = (self.host.split('.').collect(), host(url).split('.').collect());
        let fits = if wanted[0] == "*" { labels.len() >= wanted.len() } else { labels.len() == wanted.len() };
        fits && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
            && wanted.iter().rev().zip(labels.iter().rev()).all(|(wanted, label)| Wildcard::new(wanted).matches(label))
    }
}

impl Policy {
    fn rule_naming(&self, url: &Url) -> Option<&Rule> {
        let names = |rule: &&Rule| matches!(&rule.scope, Scope::Domain(domain) if !domain.host.contains('*') && domain.matches(url));
        self.rules.iter().filter(|rule| rule.ruling == Ruling::Allow).find(names)
    }

    /// Whether an allow rule names this very host.
    pub fn names_host(&self, url: &Url) -> bool {
        self.rule_naming(url).is_some()
    }

    pub(super) fn judge_fetch(&self, call: &Call, tool: &str, url: &Url) -> Finding {
        let applies = |rule: &&Rule| match &rule.scope {
            Scope::Domain(domain) => domain.matches(url),
            _ => rule.covers_call(&call.input) || rule.matches_text(url.as_str()),
        };
        let port = url.port().filter(|_| looks_private(url)).map(|port| format!(":{port}")).unwrap_or_default();
        let remedy = Some(format!("{}(domain:{}{port})", call.tool, host(url)));
        match strictest(self.rules.iter().filter(|rule| rule.names(tool)).filter(applies)) {
            Some(rule) if rule.ruling != Ruling::Allow || !looks_private(url) => self.by(rule),
            _ if let Some(rule) = self.rule_naming(url) => self.by(rule),
            _ if looks_private(url) => {
                Finding { remedy, ..Finding::doubt("a local or private address, which no rule names") }
            }
            _ => Finding::ask("no rule", remedy),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(host: &str) -> Url {
        format!("http://{host}/").parse().unwrap()
    }

    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let private = "localhost LOCALHOST. a.localhost intranet printer.local 127.1 2130706433 0x7f.0.0.1 0 10.1.2.3 172.16.0.1 \
            192.168.0.1 169.254.169.254 100.100.100.200 [::1] [::] [::ffff:10.0.0.1] [fd00::1] [fe80::1] [64:ff9b::a00:1] good.com@127.0.0.1";
        private.split(' ').for_each(|host| assert!(looks_private(&url(host)), "{host}"));
        "example.com 8.8.8.8 172.32.0.1 [2606:4700::1]"
            .split(' ')
            .for_each(|host| assert!(!looks_private(&url(host)), "{host}"));
    }

    #[test]
    fn a_domain_is_one_host_and_a_star_stays_in_its_label() {
        for (pattern, matching, others) in [
            (
                "Example.com.",
                "example.com EXAMPLE.com.:8080",
                "a.example.com example.com.evil.org example.com@evil.org",
            ),
            ("*.example.com", "a.example.com a.b.example.com", "example.com badexample.com"),
            ("example.*", "example.org", "example.evil.org"),
            ("*", "example.org localhost", ""),
            ("https://bücher.de/a", "xn--bcher-kva.de", "bucher.de"),
            ("localhost:80", "localhost", "localhost:81"),
        ] {
            let domain = Domain::new(pattern).unwrap();
            assert!(matching.split(' ').all(|host| domain.matches(&url(host))), "{pattern}");
            assert!(!others.split_whitespace().any(|host| domain.matches(&url(host))), "{pattern}");
        }
    }
}
