//! Reads a kubeconfig as kubectl does, or else the pod's ServiceAccount.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use http::{HeaderValue, Uri};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde_json::Value;

/// Where the settings come from.
#[derive(Clone, Default)]
pub(super) struct Origin {
    /// Without this, `KUBECONFIG` or the home directory says.
    pub(super) file: Option<PathBuf>,
    pub(super) context: Option<String>,
}

impl Origin {
    /// The first call fixes the context, so that `kubectl config use-context` cannot move a running operator.
    pub(super) async fn load(&mut self) -> Result<Config, String> {
        let may_be_in_a_pod = self.file.is_none() && self.context.is_none();
        let mut config = match self.load_kubeconfig().await.map_err(first_line) {
            Err(why) if may_be_in_a_pod => {
                Config::incluster().map_err(|error| format!("{why}, and this is no pod ({})", first_line(error)))?
            }
            loaded => loaded?,
        };
        config.apply_debug_overrides();
        config.default_retry = false;
        // kube would keep a final newline, and would prefer a token in the kubeconfig to the file's.
        if let Some(file) = config.auth_info.token_file.take() {
            match read_token(file.as_ref()) {
                Ok(token) => config.auth_info.token = Some(token.into()),
                Err(why) if config.auth_info.token.is_none() => return Err(why),
                Err(_) => {}
            }
        }
        Ok(config)
    }

    async fn load_kubeconfig(&mut self) -> Result<Config, KubeconfigError> {
        let mut kubeconfig = match &self.file {
            Some(file) => Kubeconfig::read_from(file)?,
            None => read_default()?,
        };
        let context = self.context.clone().or_else(|| kubeconfig.current_context.clone());
        let entry = kubeconfig
            .contexts
            .iter()
            .find(|entry| Some(&entry.name) == context.as_ref());
        let cluster_name = entry.and_then(|entry| Some(entry.context.as_ref()?.cluster.clone()));
        let entry = kubeconfig
            .clusters
            .iter_mut()
            .find(|entry| Some(&entry.name) == cluster_name.as_ref());
        let mut names_a_proxy = false;
        if let Some(cluster) = entry.and_then(|entry| entry.cluster.as_mut()) {
            names_a_proxy = cluster.proxy_url.as_ref().is_some_and(|url| !url.is_empty());
            if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
                server.insert_str(0, "https://");
            }
        }
        let options = KubeConfigOptions {
            context: context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        if !names_a_proxy {
            let from_environment = config.proxy_url.take();
            config.proxy_url = from_environment.and_then(|proxy| proxy_for(&config.cluster_url, proxy));
        }
        self.context = context;
        Ok(config)
    }
}

/// `KUBECONFIG` may name files that do not exist.
fn read_default() -> Result<Kubeconfig, KubeconfigError> {
    let list = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let files: Vec<PathBuf> = std::env::split_paths(&list).filter(|file| file.exists()).collect();
    if files.is_empty() {
        return Kubeconfig::read();
    }
    let mut merged = Kubeconfig::default();
    for file in files {
        merged = merged.merge(Kubeconfig::read_from(file)?)?;
    }
    Ok(merged)
}

/// What `HTTPS_PROXY` means for this server. It is not for this machine, and may lack its scheme.
fn proxy_for(server: &Uri, proxy: Uri) -> Option<Uri> {
    if is_loopback(server) || server.scheme_str() != Some("https") {
        return None;
    }
    match proxy.scheme() {
        Some(_) => Some(proxy),
        None => format!("http://{proxy}").parse().ok(),
    }
}

pub(crate) fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

pub(crate) fn read_token(file: &Path) -> Result<String, String> {
    let name = file.display();
    let text = std::fs::read_to_string(file).map_err(|error| format!("cannot read the token file {name}: {error}"))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || HeaderValue::from_str(token).is_err() {
        return Err(format!("the token file {name} must hold one token, on one line"));
    }
    Ok(token.to_owned())
}

/// The credentials and the CAs, to tell whether any have changed. It has no `Debug`, as it holds secrets.
#[derive(PartialEq)]
pub(super) struct Credentials {
    user: Option<Value>,
    files: [Option<Vec<u8>>; 2],
    authorities: Option<Vec<Vec<u8>>>,
}

impl Credentials {
    pub(super) fn of(config: &Config) -> Self {
        let user = &config.auth_info;
        Self {
            user: serde_json::to_value(user).ok(),
            files: [&user.client_certificate, &user.client_key].map(|file| std::fs::read(file.as_ref()?).ok()),
            authorities: config.root_cert.clone(),
        }
    }
}

/// A YAML error goes on to quote the kubeconfig, credentials and all.
pub(super) fn first_line(error: impl std::fmt::Display) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_from_the_environment_is_used_as_kubectl_uses_it() {
        let check = |server: &str| proxy_for(&server.parse().unwrap(), "proxy:3128".parse().unwrap());
        assert_eq!(check("https://api.example.com").unwrap(), "http://proxy:3128/");
        for direct in [
            "https://localhost:1",
            "https://127.0.0.9:1",
            "https://[::1]:1",
            "http://api.example.com",
        ] {
            assert_eq!(check(direct), None, "{direct}");
        }
    }
}
