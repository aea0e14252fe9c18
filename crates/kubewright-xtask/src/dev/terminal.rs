//! What to paste into another terminal.

use std::path::Path;

/// The shell command that gives a terminal this cluster and this kubectl.
pub(super) fn export_line(kubeconfig: &Path, kubectl: &Path) -> String {
    let quote = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let programs = kubectl.parent().unwrap_or(kubectl);
    format!(
        "export KUBECONFIG={} PATH={}:\"$PATH\"",
        quote(kubeconfig),
        quote(programs)
    )
}
