//~ no method named `exec`
use kubewright::Pass;
use kubewright::kit::{Member, Pods};

async fn ask(pods: &Pods, pass: &Pass<()>, member: &Member) {
    _ = pods.exec(pass, member, "db", &["true"]).await;
}
