//! Text as the cache keeps it. Objects of one kind mostly repeat each other, so each is compressed against a recent one.

use std::borrow::Cow;
use std::sync::Arc;

use lz4_flex::block;

/// The sample is renewed this often, so that it follows what is being written. Each text holds on to its own, so at
/// worst a sample costs what one text would have cost uncompressed.
const SAMPLE_USES: u32 = 128;
/// Each compression reads the whole sample.
const SAMPLE_LIMIT: usize = 16 * 1024;

#[derive(Clone)]
pub(super) enum Text {
    Plain(String),
    Packed { bytes: Box<[u8]>, sample: Arc<Box<[u8]>> },
}

impl Text {
    pub(super) fn get(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            // These are our own bytes. Were they to fail, the empty text makes the object unreadable, not absent.
            Self::Packed { bytes, sample } => {
                let unpacked = block::decompress_size_prepended_with_dict(bytes, sample).ok();
                unpacked
                    .and_then(|bytes| String::from_utf8(bytes).ok())
                    .unwrap_or_default()
                    .into()
            }
        }
    }

    /// The memory that it takes, without its sample.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Packed { bytes, .. } => bytes.len(),
        }
    }
}

/// Packs the objects of one watch.
#[derive(Default)]
pub(crate) struct Packer {
    sample: Arc<Box<[u8]>>,
    uses_left: u32,
}

impl Packer {
    pub(super) fn pack(&mut self, text: &str) -> Text {
        let text = text.as_bytes();
        if self.uses_left == 0 {
            self.sample = Arc::new(text[..text.len().min(SAMPLE_LIMIT)].into());
            self.uses_left = SAMPLE_USES;
        }
        self.uses_left -= 1;
        // The bytes are copied, because shrinking the larger buffer in place would leave a hole beside every object.
        let bytes = block::compress_prepend_size_with_dict(text, &self.sample)
            .as_slice()
            .into();
        Text::Packed {
            bytes,
            sample: self.sample.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_whichever_sample_it_met() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut packer = Packer::default();
        let texts = (0..400).map(|n| {
            let length = if n % SAMPLE_USES == 0 {
                [0, 3, 70_000, 500][n as usize / 128]
            } else {
                random.usize(..900)
            };
            (0..length)
                .map(|_| random.choice(['a', 'b', '"', '\0', 'é', '🦀']).unwrap())
                .collect::<String>()
        });
        let packed: Vec<_> = texts.map(|text| (packer.pack(&text), text)).collect();
        assert!(packed.iter().all(|(packed, text)| packed.get() == *text));
    }

    #[test]
    fn a_text_costs_little_more_than_how_it_differs() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut packer = Packer::default();
        let mut noise = |length| (0..length).map(|_| random.alphanumeric()).collect::<String>();
        let common = noise(2000);
        for _ in 0..300 {
            assert!(
                packer
                    .pack(&[&common[..900], &noise(40), &common[900..]].concat())
                    .bytes()
                    < 100
            );
        }
    }
}
