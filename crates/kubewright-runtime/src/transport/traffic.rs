//! What is counted of the requests, with the names, labels and buckets of controller-runtime.

use std::time::Duration;

use http::Method;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

type LabelSet<const N: usize> = [(&'static str, String); N];

const SECONDS: [f64; 12] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0];
const KIBIBYTES: [f64; 11] = [0.0625, 0.25, 0.5, 1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0, 16384.0];

/// The requests to one host. Those of every site go into the same families.
#[derive(Clone)]
pub(crate) struct Traffic {
    host: String,
    pub(crate) requests: Family<LabelSet<3>, Counter>,
    pub(crate) retries: Family<LabelSet<3>, Counter>,
    pub(crate) durations: Family<LabelSet<2>, Histogram>,
    pub(crate) request_sizes: Family<LabelSet<2>, Histogram>,
    pub(crate) response_sizes: Family<LabelSet<2>, Histogram>,
}

impl Traffic {
    pub(super) fn new(host: String) -> Self {
        let sizes = || Histogram::new(KIBIBYTES.map(|size| size * 1024.0));
        Self {
            host,
            requests: Family::default(),
            retries: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            request_sizes: Family::new_with_constructor(sizes),
            response_sizes: Family::new_with_constructor(sizes),
        }
    }

    pub(super) fn to_host(&self, host: &str) -> Self {
        Self {
            host: host.to_owned(),
            ..self.clone()
        }
    }

    /// For a list or a watch, the time is that until the answer began.
    pub(super) fn count(&self, method: &Method, code: &str, size: usize, time: Duration) {
        self.requests
            .get_or_create(&self.with_code("method", method, code))
            .inc();
        let labels = self.labels(method);
        self.durations.get_or_create(&labels).observe(time.as_secs_f64());
        self.request_sizes.get_or_create(&labels).observe(size as f64);
    }

    pub(super) fn count_response(&self, method: &Method, size: usize) {
        self.response_sizes
            .get_or_create(&self.labels(method))
            .observe(size as f64);
    }

    /// `code` is that of the attempt which failed.
    pub(super) fn count_retry(&self, method: &Method, code: &str) {
        self.retries.get_or_create(&self.with_code("verb", method, code)).inc();
    }

    fn labels(&self, method: &Method) -> LabelSet<2> {
        [("host", self.host.clone()), ("verb", method.to_string())]
    }

    fn with_code(&self, name: &'static str, method: &Method, code: &str) -> LabelSet<3> {
        [
            ("code", code.to_owned()),
            ("host", self.host.clone()),
            (name, method.to_string()),
        ]
    }
}

/// The code of a request that got no answer.
pub(super) const NO_ANSWER: &str = "<error>";
