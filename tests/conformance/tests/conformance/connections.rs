//! The client of an operator's process: its connections and its credentials.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, Client};
use kubewright::axum::{self, Router};
use kubewright_server::{Certificate, Listener};
use kubewright_test::Result;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::bench::*;
use crate::signs::skip;

/// A copy of the administrator's kubeconfig, to edit.
struct Kubeconfig {
    directory: tempfile::TempDir,
    content: Value,
    token: String,
}

impl Kubeconfig {
    fn of(bench: &Bench) -> Result<Self> {
        let content: Value = serde_json::from_slice(&std::fs::read(bench.cluster.kubeconfig())?)?;
        Ok(Self {
            directory: tempfile::tempdir()?,
            token: content["users"][0]["user"]["token"].as_str().unwrap().to_owned(),
            content,
        })
    }

    fn cluster(&mut self) -> &mut Value {
        &mut self.content["clusters"][0]["cluster"]
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.directory.path().join(name);
        std::fs::write(&path, text)?;
        Ok(path)
    }

    async fn client(&self) -> Result<Client> {
        client_from(&self.write("kubeconfig", &self.content.to_string())?).await
    }
}

pub(crate) async fn client_from(kubeconfig: &Path) -> Result<Client> {
    kubewright::internal::client("op", kubeconfig)
        .await
        .map_err(anyhow::Error::msg)
}

async fn ask(client: &Client) -> Result<()> {
    Api::<Namespace>::all(client.clone()).get("default").await?;
    Ok(())
}

/// Counts the connections through it, and can make those that are open go silent without closing.
struct Proxy {
    made: Arc<AtomicUsize>,
    silence: watch::Sender<()>,
}

impl Proxy {
    async fn before(kubeconfig: &mut Kubeconfig) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let server = &mut kubeconfig.cluster()["server"];
        let upstream = server.as_str().unwrap()["https://".len()..].to_owned();
        // kubectl takes an address without a scheme too.
        *server = listener.local_addr()?.to_string().into();
        let (made, silence) = (Arc::new(AtomicUsize::new(0)), watch::Sender::new(()));
        let (counter, silencer) = (made.clone(), silence.clone());
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                counter.fetch_add(1, Ordering::Relaxed);
                let mut far = TcpStream::connect(&upstream).await.unwrap();
                let mut silenced = silencer.subscribe();
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = silenced.changed() => std::future::pending().await,
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                    }
                });
            }
        });
        Ok(Self { made, silence })
    }
}

#[tokio::test]
async fn hundreds_of_watches_share_a_few_connections_and_leave_room_for_requests() -> Result<()> {
    let bench = Bench::new().await?;
    let mut kubeconfig = Kubeconfig::of(&bench)?;
    let proxy = Proxy::before(&mut kubeconfig).await?;
    let client = kubeconfig.client().await?;
    let maps = Api::<ConfigMap>::namespaced(client.clone(), bench.name());
    let params = Default::default();
    let _watches = futures::future::try_join_all((0..300).map(|_| maps.watch(&params, "0"))).await?;
    ask(&client).await?;
    assert!(proxy.made.load(Ordering::Relaxed) <= 4, "{:?}", proxy.made);
    Ok(())
}

#[tokio::test]
async fn a_dead_connection_is_found_by_a_ping_or_by_a_request_that_is_given_up() -> Result<()> {
    let bench = Bench::new().await?;
    let mut kubeconfig = Kubeconfig::of(&bench)?;
    let proxy = Proxy::before(&mut kubeconfig).await?;
    let client = kubeconfig.client().await?;
    let maps = Api::<ConfigMap>::namespaced(client.clone(), bench.name());
    let mut events = maps.watch(&Default::default(), "0").await?.boxed();
    proxy.silence.send_replace(());

    tokio::time::pause();
    let started = tokio::time::Instant::now();
    while events.next().await.is_some_and(|event| event.is_ok()) {}
    assert!(started.elapsed() < Duration::from_secs(25));
    tokio::time::resume();
    // hyper ends the streams a moment before it closes the connection. The transport, too, tries once more after a break.
    if ask(&client).await.is_err() {
        ask(&client).await?;
    }

    proxy.silence.send_replace(());
    tokio::time::pause();
    assert!(
        tokio::time::timeout(Duration::from_secs(3), ask(&client))
            .await
            .is_err()
    );
    tokio::time::resume();
    ask(&client).await
}

#[tokio::test]
async fn a_rotated_token_or_authority_is_taken_up() -> Result<()> {
    let bench = Bench::new().await?;
    let mut kubeconfig = Kubeconfig::of(&bench)?;
    let authority = std::fs::read_to_string(kubeconfig.cluster()["certificate-authority"].as_str().unwrap())?;
    kubeconfig.write(
        "ca",
        &rcgen::generate_simple_self_signed(["old".to_owned()])?.cert.pem(),
    )?;
    kubeconfig.write("token", "old")?;
    kubeconfig.cluster()["certificate-authority"] = "ca".into();
    kubeconfig.content["users"][0]["user"] = json!({"tokenFile": "token"});
    let client = kubeconfig.client().await?;
    assert!(format!("{:#}", ask(&client).await.unwrap_err()).contains("certificate"));

    kubeconfig.write("ca", &authority)?;
    skip(Duration::from_secs(1)).await;
    assert!(format!("{:#}", ask(&client).await.unwrap_err()).contains("Unauthorized"));
    kubeconfig.write("token", &format!("\u{feff}{}\r\n", kubeconfig.token))?;
    skip(Duration::from_secs(1)).await;
    ask(&client).await?;

    // Neither a file that is gone nor a switch to another cluster disturbs it.
    std::fs::remove_file(kubeconfig.write("token", "")?)?;
    skip(Duration::from_secs(30)).await;
    ask(&client).await?;
    kubeconfig.write("token", "another cluster's")?;
    kubeconfig.cluster()["server"] = "https://127.0.0.1:1".into();
    kubeconfig.write("kubeconfig", &kubeconfig.content.to_string())?;
    skip(Duration::from_secs(30)).await;
    ask(&client).await
}

#[tokio::test]
async fn a_plugin_is_asked_again_after_a_401() -> Result<()> {
    let bench = Bench::new().await?;
    let mut kubeconfig = Kubeconfig::of(&bench)?;
    let credential = |token: &str| json!({"kind": "ExecCredential", "status": {"token": token}}).to_string();
    let answer = kubeconfig.write("answer", &credential("revoked"))?;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [answer], "interactiveMode": "Never"});
    kubeconfig.content["users"][0]["user"] = json!({"exec": exec});
    let client = kubeconfig.client().await?;
    assert!(ask(&client).await.is_err());
    kubeconfig.write("answer", &credential(&kubeconfig.token))?;
    skip(Duration::from_secs(1)).await;
    ask(&client).await
}

#[tokio::test]
async fn a_server_without_http2_works_and_is_told_who_calls() -> Result<()> {
    let bench = Bench::new().await?;
    let address = TcpListener::bind("127.0.0.1:0").await?.local_addr()?;
    let agent = async |headers: http::HeaderMap| headers["user-agent"].to_str().unwrap().to_owned();
    let listener = Listener::bind(address).await?.tls(&Certificate::self_signed()?)?;
    tokio::spawn(listener.serve(
        Router::new().route("/", axum::routing::get(agent)),
        std::future::pending(),
    ));
    let mut kubeconfig = Kubeconfig::of(&bench)?;
    *kubeconfig.cluster() = json!({"server": format!("https://{address}"), "insecure-skip-tls-verify": true});
    let client = kubeconfig.client().await?;
    let told = client.request_text(http::Request::get("/").body(Vec::new())?).await?;
    assert!(told.starts_with("op/kubewright-"), "{told}");
    Ok(())
}
