//! What the administrator has said about the pace.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use kubewright_internal::selector;

use super::window::Window;

/// The record of this many fits into a Lease's annotations.
const MOST: usize = 500;

/// How the restarts are paced that a new build causes, and no user has asked for. By default 3 Targets restart at a time.
///
/// ```
/// # use kubewright_runtime::RestartPacing;
/// let pacing = RestartPacing::default().budget("10%").window("Sat,Sun 02:00-06:00").canaries("tier=test");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RestartPacing {
    budget: Budget,
    pub(crate) timeout: Duration,
    windows: Vec<Window>,
    canaries: Option<Selector>,
    pub(crate) needs_approval: bool,
    problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Budget {
    Targets(usize),
    Percent(usize),
    Off,
}

impl Default for RestartPacing {
    fn default() -> Self {
        Self {
            budget: Budget::Targets(3),
            timeout: Duration::from_secs(15 * 60),
            windows: Vec::new(),
            canaries: None,
            needs_approval: false,
            problems: Vec::new(),
        }
    }
}

impl RestartPacing {
    /// How many Targets may restart at a time: a number up to 500, a share such as `10%`, or `off` for no pacing.
    pub fn budget(mut self, budget: &str) -> Self {
        let text = budget.trim().to_ascii_lowercase();
        let read = match text.strip_suffix('%') {
            _ if text == "off" => Some(Budget::Off),
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|it| (1..=100).contains(it))
                .map(Budget::Percent),
            None => text.parse().ok().filter(|it| *it <= MOST).map(Budget::Targets),
        };
        match read {
            Some(read) => self.budget = read,
            None => self.problems.push(format!(
                "`{budget}` is no budget for restarts; write a number up to {MOST}, a share from 1% to 100%, or `off`"
            )),
        }
        self
    }

    /// How long a Target has to be ready again, before the release halts. The default is 15 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Lets restarts begin only in this window, or in another that is added: `Sat,Sun 22:00-04:00 Europe/Berlin`. Without days
    /// it is every day, and without a zone in UTC.
    pub fn window(mut self, window: &str) -> Self {
        match Window::parse(window) {
            Ok(window) => self.windows.push(window),
            Err(problem) => self.problems.push(problem),
        }
        self
    }

    /// The Targets that match this label selector go first, and the others only once those are all ready.
    pub fn canaries(mut self, labels: &str) -> Self {
        match selector::parse(labels) {
            Ok(selector) => self.canaries = Some(selector),
            Err(problem) => self.problems.push(problem),
        }
        self
    }

    /// Each Target waits for an annotation, which its condition `UpdateWaiting` gives.
    pub fn approval(self) -> Self {
        Self {
            needs_approval: true,
            ..self
        }
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        let mut problems = self.problems.clone();
        if self.is_off() && (self.needs_approval || self.has_canaries() || !self.windows.is_empty()) {
            problems
                .push("with pacing off, no window, canary or approval would hold; set the budget to `100%`".to_owned());
        }
        problems
    }

    pub(crate) fn is_off(&self) -> bool {
        self.budget == Budget::Off
    }

    pub(super) fn is_a_share(&self) -> bool {
        matches!(self.budget, Budget::Percent(_))
    }

    /// How many of this many Targets may restart at a time.
    pub(crate) fn most_of(&self, targets: usize) -> usize {
        match self.budget {
            Budget::Targets(most) => most,
            Budget::Percent(share) => (targets * share / 100).clamp(1, MOST),
            Budget::Off => targets,
        }
    }

    pub(super) fn is_open(&self, now: Timestamp) -> bool {
        self.windows.is_empty() || self.windows.iter().any(|window| window.is_open(now))
    }

    pub(crate) fn has_canaries(&self) -> bool {
        self.canaries.is_some()
    }

    pub(crate) fn is_a_canary(&self, labels: &BTreeMap<String, String>) -> bool {
        self.canaries.as_ref().is_some_and(|it| it.matches(labels))
    }
}
