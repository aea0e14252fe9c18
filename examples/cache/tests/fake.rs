//! Valkey, as far as the operator can see it. The e2e tests run the real one.

use std::collections::BTreeMap;
use std::sync::Arc;

use kubewright_test::{ContainerCall, Containers};
use parking_lot::Mutex;

/// A new pod is a replica that has not been linked.
#[derive(Clone, Default)]
pub struct FakeServer {
    namespace: String,
    /// While it is a primary, how many promotions there were up to its own.
    pub promotion: Option<u64>,
    pub offset: u64,
    pub is_silent: bool,
    pub is_unlinked: bool,
}

#[derive(Clone, Default)]
pub struct Fake(Arc<Mutex<BTreeMap<String, FakeServer>>>);

impl Fake {
    pub fn containers(&self) -> Containers {
        let fake = self.clone();
        Containers::default().exec(move |call| fake.answer(call))
    }

    pub fn with<T>(&self, pod_uid: &str, change: impl FnOnce(&mut FakeServer) -> T) -> T {
        change(self.0.lock().entry(pod_uid.to_owned()).or_default())
    }

    fn answer(&self, call: &ContainerCall) -> Result<String, String> {
        let mut servers = self.0.lock();
        let neighbours = servers.values().filter(|server| server.namespace == call.namespace());
        let promotions = neighbours.filter_map(|server| server.promotion).max();
        let server = servers.entry(call.pod_uid().to_owned()).or_default();
        server.namespace = call.namespace().to_owned();
        let command: Vec<&str> = call.command().iter().skip(4).map(String::as_str).collect();
        match command[..] {
            _ if server.is_silent => return Err("timed out".to_owned()),
            ["replicaof", "no", "one"] => server.promotion = Some(promotions.unwrap_or(0) + 1),
            ["replicaof", _, _] => server.promotion = None,
            ["info"] => {}
            _ => return Err("unknown command".to_owned()),
        }
        let role = match server.promotion {
            Some(_) => "master",
            None if promotions.is_some() && !server.is_unlinked => "slave\r\nmaster_link_status:up",
            None => "slave\r\nmaster_link_status:down",
        };
        Ok(format!("loading:0\r\nrole:{role}\r\nmaster_repl_offset:{}\r\n", server.offset))
    }
}
