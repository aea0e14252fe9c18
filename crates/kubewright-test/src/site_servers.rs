//! The servers that an operator may dial in a test: those of the kubeconfigs that the test has asked for.

use std::collections::BTreeSet;

use kubewright::Operator;
use kubewright_runtime::internal::allow_a_tests_servers;
use parking_lot::Mutex;

static SERVERS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// `address` is a host and a port.
pub(crate) fn add(address: String) {
    SERVERS.lock().insert(address);
}

/// It also holds for a kubeconfig that the test asks for after the operator has started.
pub(crate) fn allow(operator: &mut Operator) {
    let is_known = |server: &http::Uri| {
        server
            .authority()
            .is_some_and(|it| SERVERS.lock().contains(it.as_str()))
    };
    allow_a_tests_servers(kubewright::internal::runtime(operator), is_known);
}
