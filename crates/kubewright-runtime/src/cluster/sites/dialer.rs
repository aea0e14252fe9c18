//! Which other servers may be reached, and how a client for another cluster is made.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::Uri;

const HTTPS_PORT: u16 = 443;

type Dial = fn(kube::Config) -> BoxFuture<'static, Result<kube::Client, String>>;

/// It is awaited with the name of an outside write before that is made, and what it gives is awaited afterwards. Either can
/// fail the write.
pub type AroundEffects =
    Arc<dyn Fn(String) -> BoxFuture<'static, Result<BoxFuture<'static, Result<(), String>>, String>> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Dialer {
    /// Without one, kube's own client is used.
    pub(crate) dial: Option<Dial>,
    /// A test puts its faults in with this.
    pub(crate) wrap: Option<Arc<dyn Fn(kube::Client) -> kube::Client + Send + Sync>>,
    /// And with this, for the writes to other systems.
    pub(crate) around_effects: Option<AroundEffects>,
    pub(crate) allowed: Vec<AllowedServer>,
    /// While no server is listed, the test kit allows those that it has made a kubeconfig for.
    pub(crate) is_a_tests_own: Option<fn(&Uri) -> bool>,
}

impl Dialer {
    pub(crate) fn allows(&self, server: &Uri) -> bool {
        match self.is_a_tests_own {
            Some(is_a_tests_own) if self.allowed.is_empty() => is_a_tests_own(server),
            _ => self.allowed.iter().any(|allowed| allowed.matches(server)),
        }
    }

    /// It sends nothing yet.
    pub(super) async fn client(&self, config: kube::Config) -> Result<kube::Client, String> {
        let dialling = match &self.dial {
            Some(dial) => dial(config),
            None => async { kube::Client::try_from(config).map_err(|error| error.to_string()) }.boxed(),
        };
        let client = dialling.await?;
        Ok(match &self.wrap {
            Some(wrap) => wrap(client),
            None => client,
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) enum AllowedServer {
    Any,
    /// The host is in lower case. A wildcard starts with its dot.
    At {
        host: String,
        port: u16,
    },
}

impl AllowedServer {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let address = text.trim().trim_start_matches("https://").trim_end_matches('/');
        if address == "*" {
            return Ok(Self::Any);
        }
        let (dot, address) = address.strip_prefix("*.").map_or(("", address), |rest| (".", rest));
        match address.parse::<http::uri::Authority>() {
            Ok(authority) if !address.contains(['*', '@']) && has_a_good_port(&authority) => Ok(Self::At {
                host: format!("{dot}{}", authority.host().to_ascii_lowercase()),
                port: authority.port_u16().unwrap_or(HTTPS_PORT),
            }),
            _ => Err(format!(
                "`{text}` is not a server; write one such as `10.0.0.1:6443` or `*.clusters.example.com`"
            )),
        }
    }

    fn matches(&self, server: &Uri) -> bool {
        let Self::At { host, port } = self else { return true };
        let named = server.host().unwrap_or_default().to_ascii_lowercase();
        let is_the_host = named == *host || (host.starts_with('.') && named.ends_with(host));
        is_the_host && server.port_u16().unwrap_or(HTTPS_PORT) == *port
    }
}

/// A port that is no number would otherwise be taken for the default one.
pub(super) fn has_a_good_port(authority: &http::uri::Authority) -> bool {
    authority.port_u16().is_some() || authority.as_str() == authority.host()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_matches_by_host_and_port() {
        for (allowed, server, matches) in [
            ("https://a.example.com/", "https://A.example.com:443/k8s", true),
            ("a.example.com", "https://a.example.com:6443", false),
            ("a.example.com", "https://a.example.com.evil.test", false),
            ("a.example.com", "https://xa.example.com", false),
            ("*.example.com:6443", "https://a.b.example.com:6443", true),
            ("*.example.com", "https://badexample.com", false),
            ("*", "https://a.example.com:6443", true),
            ("[::1]:6443", "https://[::1]:6443", true),
        ] {
            let found = AllowedServer::parse(allowed).unwrap().matches(&server.parse().unwrap());
            assert_eq!(found, matches, "{allowed} and {server}");
        }
        for bad in ["", "*:443", "http://a", "a/b", "a.*.b", "a:port", "u@a"] {
            assert!(AllowedServer::parse(bad).is_err(), "{bad}");
        }
    }
}
