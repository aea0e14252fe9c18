use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::{Shared, Trigger};

const POLL: Duration = Duration::from_millis(500);

/// A YAML or JSON file that is read again when it changes. A change wakes every Target, and a bad one is not taken up.
pub struct ConfigFile<T> {
    value: Shared<T>,
    problem: Arc<Mutex<Option<String>>>,
}

impl<T> Clone for ConfigFile<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), problem: self.problem.clone() }
    }
}

impl<T: DeserializeOwned + Send + Sync + 'static> ConfigFile<T> {
    pub(crate) fn new() -> Self {
        Self { value: Shared::pending().0, problem: Arc::default() }
    }

    /// The last good content. Passes start only when there has been one.
    pub async fn get(&self) -> Arc<T> {
        self.value.get().await
    }

    /// Why the file as it is now was not taken up, if it was not.
    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// Content counts once two reads agree, since a file that is cut short in the writing can still be valid.
    pub(crate) async fn follow(self, path: PathBuf, trigger: Trigger) {
        let (mut taken, mut last) = (None, None);
        loop {
            let read = Some(tokio::fs::read(&path).await.map_err(|error| error.to_string()));
            if read != taken && (read == last || taken.is_none()) {
                let parsed = read.clone().unwrap_or(Ok(Vec::new())).and_then(|bytes| parse::<T>(&bytes));
                let problem = parsed.map(|value| self.value.value.send_replace(Some(Arc::new(value)))).err();
                let problem = problem.map(|why| format!("cannot use {}: {why}", path.display()));
                match &problem {
                    None => tracing::info!("read {}", path.display()),
                    Some(problem) if self.value.value.borrow().is_some() => {
                        tracing::error!("{problem}. Keeping the last good content")
                    }
                    Some(problem) => tracing::error!("{problem}. Waiting until it is corrected"),
                }
                (*self.problem.lock(), taken) = (problem, read.clone());
                trigger.wake_all();
            }
            last = read;
            tokio::time::sleep(POLL).await;
        }
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    if bytes.trim_ascii().is_empty() {
        return Err("it is empty".to_owned());
    }
    // A reader follows a byte-order mark. Snippets are off, as the neighbouring lines may hold secrets.
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_reader_with_options(bytes, options).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let parse = |bytes: &[u8]| super::parse::<BTreeMap<String, String>>(bytes);
        let utf16: Vec<u8> = "\u{feff}a: 1.10\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [&b"a: 1.10"[..], b"\xef\xbb\xbf---\r\n# note\r\na: '1.10'\r\n", br#"{"a": "1.10"}"#, &utf16] {
            assert_eq!(parse(saved).unwrap()["a"], "1.10");
        }
        let problem = parse(b"password: hunter2\na: [").unwrap_err();
        assert!(problem.contains("line 2") && !problem.contains("hunter2"), "{problem}");
        assert!(parse(b" \n").is_err());
    }
}
