//! The log without the values of Secrets.

use std::borrow::Cow;
use std::io::{self, Write};

use kubewright_runtime::internal::{mask, mask_json};
use serde_json::Value;

use crate::cli::Format;

/// The log's formatter gives it one whole line in each write.
pub(super) struct MaskedLines<W>(pub(super) W, pub(super) Format);

impl<W: Write> Write for MaskedLines<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        let masked = match mask(&line) {
            // A value may also be a number or a name in the JSON, where a mask would break it.
            Cow::Owned(_) if self.1 == Format::Json => {
                let mut json: Value = serde_json::from_str(&line)?;
                mask_json(&mut json);
                format!("{json}\n").into()
            }
            masked => masked,
        };
        self.0.write_all(masked.as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
