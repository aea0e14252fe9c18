use crate::controller::Wakeups;
use crate::model::{Cause, Key};

/// Wakes a controller's Targets from anywhere: a route, a task, a message from an outside system.
///
/// ```
/// # use kubewright_runtime::{Key, Trigger};
/// fn on_message(trigger: &Trigger, namespace: &str, name: &str) {
///     trigger.wake(&Key::new(Some(namespace), name));
/// }
/// ```
#[derive(Clone, Default)]
pub struct Trigger(pub(in crate::author) Wakeups);

impl Trigger {
    /// Runs one Target soon, even a stalled one. An unknown key does nothing.
    pub fn wake(&self, key: &Key) {
        self.0.queue.wake(key, Cause::Triggered);
    }

    /// Runs every Target, behind those that have changed.
    pub fn wake_all(&self) {
        self.0.wake_all();
    }
}
