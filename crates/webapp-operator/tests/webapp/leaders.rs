//! Two processes and one Lease.

use std::path::Path;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, DeleteParams};
use kubewright_test::{Launch, Result, Running, eventually};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::{Turn, wait_for_log};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Open,
    /// Connections stay up, and what is sent arrives only when the stall is over.
    Stalled,
    /// Connections are closed, and so is every new one.
    Refusing,
}

pub(crate) struct Proxy(watch::Sender<Mode>);

impl Proxy {
    /// Writes a kubeconfig that is `operator`'s, but leads through the proxy.
    pub(crate) async fn new(operator: &Running, kubeconfig: &Path) -> Result<Self> {
        let mut config: Value = serde_json::from_str(&std::fs::read_to_string(operator.kubeconfig())?)?;
        let (listener, (mode, modes)) = (TcpListener::bind("127.0.0.1:0").await?, watch::channel(Mode::Open));
        let server = &mut config["clusters"][0]["cluster"]["server"];
        let upstream = server.as_str().unwrap()["https://".len()..].to_owned();
        *server = format!("https://{}", listener.local_addr()?).into();
        std::fs::write(kubeconfig.with_extension("new"), config.to_string())?;
        std::fs::rename(kubeconfig.with_extension("new"), kubeconfig)?;
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                if *modes.borrow() != Mode::Refusing {
                    let near = near.into_split();
                    let far = TcpStream::connect(&upstream).await.unwrap().into_split();
                    tokio::spawn(relay(near.0, far.1, modes.clone()));
                    tokio::spawn(relay(far.0, near.1, modes.clone()));
                }
            }
        });
        Ok(Self(mode))
    }

    pub(crate) fn open(&self) {
        self.0.send_replace(Mode::Open);
    }

    pub(crate) fn stall(&self) {
        self.0.send_replace(Mode::Stalled);
    }

    pub(crate) fn refuse(&self) {
        self.0.send_replace(Mode::Refusing);
    }
}

async fn relay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, mut mode: watch::Receiver<Mode>) {
    let mut buffer = vec![0; 16384];
    let mut refusal = mode.clone();
    let copy = async {
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let may_pass = mode.wait_for(|mode| *mode != Mode::Stalled).await.is_ok();
            if !may_pass || to.write_all(&buffer[..length]).await.is_err() {
                return;
            }
        }
    };
    tokio::select! {
        () = copy => {}
        _ = refusal.wait_for(|mode| *mode == Mode::Refusing) => {}
    }
}

fn elect(turn: &Turn, lease: &str, deadline: &str) -> Launch {
    let launch = turn
        .launch()
        .flag("--leader-elect")
        .flag(format!("--leader-election-id={}", turn.sandbox.name()));
    let launch = launch
        .flag(format!("--leader-elect-lease-duration={lease}"))
        .flag(format!("--leader-elect-renew-deadline={deadline}"));
    launch.flag("--leader-elect-retry-period=300ms")
}

fn work(operator: &Running) -> usize {
    let requests = operator.requests().unwrap();
    requests
        .iter()
        .filter(|r| r.is_write() && r.code() < 300 && ["deployments", "webapps/status"].contains(&r.resource()))
        .count()
}

fn lease_watches(operator: &Running) -> usize {
    operator
        .requests()
        .unwrap()
        .iter()
        .filter(|request| request.to_string() == "watch leases 200")
        .count()
}

#[tokio::test]
async fn a_standby_takes_a_released_lease_without_waiting_and_never_a_deleted_one() -> Result<()> {
    let turn = Turn::take().await?;
    let mut first = elect(&turn, "2h", "1h").start().await?;
    wait_for_log(&first, "reconciling").await?;
    let second = elect(&turn, "2h", "1h").start().await?;
    turn.reconcile("a", json!({"image": "web:1"})).await?;
    eventually(async || Ok(anyhow::ensure!(lease_watches(&second) > 0))).await?;

    let leases = Api::<Lease>::namespaced(turn.cluster.client(), "webapp-operator-system");
    let holder = async || anyhow::Ok(leases.get(turn.sandbox.name()).await?.spec.unwrap().holder_identity);
    let before = holder().await?;
    leases.delete(turn.sandbox.name(), &DeleteParams::default()).await?;
    assert_eq!(eventually(holder).await?, before);
    assert_eq!(work(&second), 0);

    let signalled = Instant::now();
    first.terminate()?;
    wait_for_log(&second, "reconciling").await?;
    println!("handover: {:?}", signalled.elapsed());
    first.stop().await?;
    turn.reconcile("a", json!({"image": "web:2"})).await?;
    assert_eq!(
        leases.get(turn.sandbox.name()).await?.spec.unwrap().lease_transitions,
        Some(1)
    );
    Ok(())
}

#[tokio::test]
async fn a_leader_behind_a_stalled_connection_never_writes_beside_its_successor() -> Result<()> {
    let turn = Turn::take().await?;
    let directory = tempfile::tempdir()?;
    let kubeconfig = directory.path().join("config");
    let first = elect(&turn, "6s", "4s")
        .flag("--webhook-bind-address=0")
        .env("KUBECONFIG", kubeconfig.to_str().unwrap());
    let first = first.env("KUBERNETES_SERVICE_HOST", "").start().await?;
    let proxy = Proxy::new(&first, &kubeconfig).await?;
    wait_for_log(&first, "reconciling").await?;
    let mut second = elect(&turn, "6s", "4s").start().await?;
    turn.reconcile("a", json!({"image": "web:0"})).await?;

    let edits = async {
        for n in 1.. {
            turn.sandbox
                .apply(&crate::webapp("a", json!({"image": format!("web:{n}")})))
                .await?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::Ok(())
    };
    let failover = async {
        let before = work(&first);
        eventually(async || Ok(anyhow::ensure!(work(&first) > before + 4))).await?;
        proxy.stall();
        wait_for_log(&second, "reconciling").await?;
        assert!(
            first.log().contains("no longer leading"),
            "it steps down before the Lease can expire"
        );
        let written = work(&first);
        eventually(async || Ok(anyhow::ensure!(work(&second) > 1))).await?;
        // The old leader has the backlog of its watches once it watches the Lease again, and then it sees more edits.
        let watches = lease_watches(&first);
        proxy.open();
        eventually(async || Ok(anyhow::ensure!(lease_watches(&first) > watches))).await?;
        let successors = work(&second);
        eventually(async || Ok(anyhow::ensure!(work(&second) > successors + 4))).await?;
        assert!(written > 0 && work(&first) == written);
        anyhow::Ok(())
    };
    tokio::select! { result = edits => result?, result = failover => result? }
    second.stop().await?;
    eventually(async || {
        Ok(anyhow::ensure!(
            first.metric("leader_election_master_status", &[]).await? == 1.0
        ))
    })
    .await
}
