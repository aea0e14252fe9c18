use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::Trigger;
use crate::model::{Later, panics};

const POLL: Duration = Duration::from_millis(500);

/// A YAML or JSON file that is read again when it changes. A change wakes every Target, and a bad one is not taken up.
///
/// ```
/// # use kubewright_runtime::{ConfigFile, Reconciler, Setup};
/// #[derive(serde::Deserialize)]
/// struct Images {
///     server: String,
/// }
///
/// fn declare<R: Reconciler>(setup: &mut Setup<R>) -> ConfigFile<Images> {
///     setup.config_file(async { "/etc/operator/images.yaml".into() })
/// }
///
/// async fn server_image(images: &ConfigFile<Images>) -> String {
///     images.get().await.server.clone()
/// }
/// ```
pub struct ConfigFile<T> {
    value: Later<T>,
    problem: Arc<Mutex<Option<String>>>,
}

impl<T> Clone for ConfigFile<T> {
    fn clone(&self) -> Self {
        Self {
            value: self.value.clone(),
            problem: self.problem.clone(),
        }
    }
}

impl<T: DeserializeOwned + Send + Sync + 'static> ConfigFile<T> {
    pub(in crate::author) fn new() -> Self {
        Self {
            value: Later::default(),
            problem: Arc::default(),
        }
    }

    /// The last good content. Passes start only when there has been one.
    pub async fn get(&self) -> Arc<T> {
        self.value.wait().await
    }

    /// Why the file as it is now was not taken up, if it was not.
    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// Polls the file for as long as the runtime runs.
    pub(in crate::author) async fn follow(self, path: PathBuf, trigger: Trigger) {
        let mut taken: Option<Reading> = None;
        let mut previous: Option<Reading> = None;
        loop {
            let reading = tokio::fs::read(&path).await.map_err(|error| error.to_string());
            // A file that is cut short in the writing can still be valid, so a change counts once two readings agree.
            let is_stable = taken.is_none() || previous.as_ref() == Some(&reading);
            if is_stable && taken.as_ref() != Some(&reading) {
                self.take_up(&path, &reading);
                taken = Some(reading.clone());
                trigger.wake_all();
            }
            previous = Some(reading);
            tokio::time::sleep(POLL).await;
        }
    }

    fn take_up(&self, path: &Path, reading: &Reading) {
        let parsed = panics::catch(|| reading.as_deref().map_err(String::clone).and_then(parse::<T>));
        let problem = match parsed.unwrap_or_else(|panic| Err(format!("reading it {panic}"))) {
            Ok(value) => {
                self.value.set(value);
                tracing::info!("read {}", path.display());
                None
            }
            Err(why) => {
                let problem = format!("cannot use {}: {why}", path.display());
                let has_content = self.value.get().is_some();
                let next = if has_content {
                    "Keeping the last good content"
                } else {
                    "Waiting until it is corrected"
                };
                tracing::error!("{problem}. {next}");
                Some(problem)
            }
        };
        *self.problem.lock() = problem;
    }
}

/// The file's content, or why it cannot be read.
type Reading = Result<Vec<u8>, String>;

fn parse<T: DeserializeOwned + Send>(bytes: &[u8]) -> Result<T, String> {
    if bytes.trim_ascii().is_empty() {
        return Err("it is empty".to_owned());
    }
    kubewright_internal::yaml::settings(bytes).map_err(|error| error.message)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let parse = |bytes: &[u8]| super::parse::<BTreeMap<String, String>>(bytes);
        let utf16: Vec<u8> = "\u{feff}a: 1.10\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for saved in [
            &b"a: 1.10"[..],
            b"\xef\xbb\xbf---\r\n# note\r\na: '1.10'\r\n",
            br#"{"a": "1.10"}"#,
            &utf16,
        ] {
            assert_eq!(parse(saved).unwrap()["a"], "1.10");
        }
        let problem = parse(b"password: hunter2\na: [").unwrap_err();
        assert!(problem.contains("line 2") && !problem.contains("hunter2"), "{problem}");
        assert!(parse(b" \n").is_err());
    }
}
