//! The flags that pace the restarts which a new build causes.

use std::time::Duration;

use kubewright_runtime::RestartPacing;

// A doc comment would replace the command's own.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct RestartFlags {
    /// How many objects a new build may restart at a time: a number, a share such as 10%, or `off` for no pacing
    #[arg(long, value_name = "N", default_value = "3", global = true)]
    restart_budget: String,
    /// How long an object has to be ready again after such a restart, before the release halts
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
    restart_timeout: Duration,
    /// Begin such restarts only in this window: `Sat,Sun 22:00-04:00 Europe/Berlin`. Repeat it, or separate them by semicolons
    #[arg(long, value_name = "WINDOW", value_delimiter = ';')]
    restart_window: Vec<String>,
    /// Restart the objects that match this label selector first, and the others only once those are ready
    #[arg(long, value_name = "SELECTOR", global = true)]
    restart_canaries: Option<String>,
    /// Have each object wait for its approval, by the command in its condition UpdateWaiting
    #[arg(long)]
    restart_approval: bool,
}

impl RestartFlags {
    pub(crate) fn pacing(&self) -> RestartPacing {
        // A chart sets a variable to nothing where it has no value for it.
        let is_given = |text: &&String| !text.trim().is_empty();
        let mut pacing = RestartPacing::default().timeout(self.restart_timeout);
        if is_given(&&self.restart_budget) {
            pacing = pacing.budget(&self.restart_budget);
        }
        for window in self.restart_window.iter().filter(is_given) {
            pacing = pacing.window(window);
        }
        if let Some(canaries) = self.restart_canaries.as_ref().filter(is_given) {
            pacing = pacing.canaries(canaries);
        }
        if self.restart_approval {
            pacing.approval()
        } else {
            pacing
        }
    }
}
