//! Reads a tenant's kubeconfig. Pure.
//!
//! kube's own loader would run a plugin in our pod, read our own token from its file, and take a proxy from the
//! environment. So only a few fields are copied from it. No message here quotes the file.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use kubewright_internal::json::items;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde_json::Value;

use super::dialer::{Dialer, has_a_good_port};
use crate::model::masking;

const INLINE: &str = "use `token`, or `client-certificate-data` with `client-key-data`";
const NO_PLUGIN: &str = "apply the operator's deploy/remote in that cluster, and use the `token` that it makes";
const FLATTEN: &str = "put the file's content in, as `kubectl config view --flatten` does";
const AS_ITSELF: &str = "use the credentials of that user";
const REFUSED_IN_CLUSTER: [(&str, &str); 3] = [
    ("certificate-authority", FLATTEN),
    ("insecure-skip-tls-verify", "give `certificate-authority-data`"),
    ("proxy-url", "name a server that can be reached directly"),
];
const REFUSED_IN_USER: [(&str, &str); 11] = [
    ("exec", NO_PLUGIN),
    ("auth-provider", NO_PLUGIN),
    ("tokenFile", INLINE),
    ("username", INLINE),
    ("password", INLINE),
    ("client-certificate", FLATTEN),
    ("client-key", FLATTEN),
    ("as", AS_ITSELF),
    ("as-uid", AS_ITSELF),
    ("as-groups", AS_ITSELF),
    ("as-user-extra", AS_ITSELF),
];

/// Where a server is, and how it proves that it is that one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Server {
    pub(super) url: Uri,
    name: Option<String>,
    authorities: Option<Vec<Vec<u8>>>,
}

/// It has no `Debug`, as it holds secrets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Kubeconfig {
    pub(super) server: Server,
    token: Option<String>,
    /// These two are in base64.
    certificate: Option<String>,
    key: Option<String>,
}

impl Kubeconfig {
    /// Only the current context is looked at. An error goes on from "the kubeconfig".
    pub(super) fn read(bytes: &[u8], dialer: &Dialer) -> Result<Self, String> {
        let file: Value = kubewright_internal::yaml::settings(bytes)
            .map_err(|error| format!("is not valid YAML at line {}; correct it", error.line))?;
        let context = match text(&file["current-context"]) {
            Some(_) => entry(&file, "context", &file["current-context"])?,
            None if items(&file["contexts"]).count() == 1 => &file["contexts"][0]["context"],
            None => return Err("has no `current-context`; set it".to_owned()),
        };
        let cluster = entry(&file, "cluster", &context["cluster"])?;
        let user = entry(&file, "user", &context["user"])?;
        refuse(cluster, &REFUSED_IN_CLUSTER)?;
        refuse(user, &REFUSED_IN_USER)?;
        let kubeconfig = Self {
            server: Server {
                url: url(text(&cluster["server"]).unwrap_or_default(), dialer)?,
                name: text(&cluster["tls-server-name"]).map(str::to_owned),
                authorities: in_base64(&cluster["certificate-authority-data"])
                    .map(authorities)
                    .transpose()?,
            },
            token: text(&user["token"]).map(str::to_owned),
            certificate: in_base64(&user["client-certificate-data"]),
            key: in_base64(&user["client-key-data"]),
        };
        for credential in [&kubeconfig.token, &kubeconfig.key].into_iter().flatten() {
            masking::remember("token", credential.as_bytes());
        }
        match &kubeconfig.token {
            Some(token) if HeaderValue::from_str(token).is_err() || !token.is_ascii() => {
                Err("has a `token` with a line break or another sign that HTTP does not allow; correct it".to_owned())
            }
            None if kubeconfig.certificate.is_none() || kubeconfig.key.is_none() => {
                Err(format!("has no credentials; {INLINE}"))
            }
            _ => Ok(kubeconfig),
        }
    }

    pub(super) fn config(&self) -> kube::Config {
        let mut config = kube::Config::new(self.server.url.clone());
        config.default_retry = false;
        config.root_cert.clone_from(&self.server.authorities);
        config.tls_server_name.clone_from(&self.server.name);
        config.auth_info.token = self.token.clone().map(Into::into);
        config.auth_info.client_certificate_data.clone_from(&self.certificate);
        config.auth_info.client_key_data = self.key.clone().map(Into::into);
        config
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

/// `base64` wraps its lines.
fn in_base64(value: &Value) -> Option<String> {
    text(value).map(|text| text.split_whitespace().collect())
}

/// The cluster, context or user that has this name.
fn entry<'a>(file: &'a Value, what: &str, name: &Value) -> Result<&'a Value, String> {
    let found = items(&file[format!("{what}s")]).find(|entry| entry["name"] == *name);
    found
        .map(|entry| &entry[what])
        .ok_or_else(|| format!("names a {what} that is not among its `{what}s`; add it"))
}

fn refuse(section: &Value, refused: &[(&str, &str)]) -> Result<(), String> {
    let is_set = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => true,
    };
    match refused.iter().find(|(field, _)| is_set(&section[field])) {
        Some((field, fix)) => Err(format!("has `{field}`, which is not allowed; {fix}")),
        None => Ok(()),
    }
}

fn url(server: &str, dialer: &Dialer) -> Result<Uri, String> {
    let with_scheme = if server.contains("://") {
        server.to_owned()
    } else {
        format!("https://{server}")
    };
    let is_plain = |url: &Uri| url.authority().is_some_and(has_a_good_port) && !server.contains(['@', '?', '#']);
    let Some(url) = with_scheme.parse::<Uri>().ok().filter(is_plain) else {
        return Err("has no usable `server`; write https://HOST:PORT".to_owned());
    };
    if url.scheme_str() != Some("https") {
        return Err("has a `server` with plain HTTP, which is not allowed; use https".to_owned());
    }
    if !dialer.allows(&url) {
        return Err(format!(
            "names the server {url}, which is not allowed; the operator's administrator can add it with --remote-server"
        ));
    }
    Ok(url)
}

fn authorities(encoded: String) -> Result<Vec<Vec<u8>>, String> {
    let pem = STANDARD.decode(encoded).unwrap_or_default();
    let certificates: Vec<Vec<u8>> = CertificateDer::pem_slice_iter(&pem)
        .flatten()
        .map(|certificate| certificate.to_vec())
        .collect();
    if certificates.is_empty() {
        return Err("has no certificate in `certificate-authority-data`; give it as PEM, in base64".to_owned());
    }
    Ok(certificates)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cluster: &str, user: &str) -> Result<Kubeconfig, String> {
        let text = format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n\
             clusters: [{{name: k, cluster: {{{cluster}}}}}]\n\
             users: [{{name: unused, user: {{exec: {{command: sh}}}}}}, {{name: u, user: {{{user}}}}}]"
        );
        let allowed = vec![super::super::AllowedServer::Any];
        Kubeconfig::read(
            text.as_bytes(),
            &Dialer {
                allowed,
                ..Dialer::default()
            },
        )
    }

    #[test]
    fn all_but_inline_credentials_are_refused_by_name() {
        for (field, _) in REFUSED_IN_USER {
            let error = read("server: a", &format!("token: t, {field}: hunter2")).err().unwrap();
            assert!(
                error.contains(&format!("`{field}`")) && !error.contains("hunter2"),
                "{error}"
            );
        }
        for (field, _) in REFUSED_IN_CLUSTER {
            let error = read(&format!("server: a, {field}: true"), "token: t").err().unwrap();
            assert!(error.contains(&format!("`{field}`")), "{error}");
        }
    }

    #[test]
    fn no_message_quotes_a_credential() {
        for (cluster, user, words) in [
            ("server: 'http://a'", "token: hunter2", "plain HTTP"),
            ("server: 'https://u:hunter2@a'", "token: t", "no usable `server`"),
            ("server: a", r#"token: "hunter2\nx""#, "line break"),
            ("server: a", "token: 'hunter2", "not valid YAML"),
            ("server: a", "client-key-data: hunter2", "no credentials"),
            (
                "server: a, certificate-authority-data: hunter2",
                "token: t",
                "no certificate",
            ),
        ] {
            let error = read(cluster, user).err().unwrap();
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn empty_fields_and_other_users_do_not_matter() {
        let untidy = read(
            "server: a, insecure-skip-tls-verify: false, proxy-url: ''",
            "token: ' t ', exec: null, as-user-extra: {}",
        );
        assert!(untidy.unwrap() == read("server: 'https://a'", "token: t").unwrap());
    }
}
