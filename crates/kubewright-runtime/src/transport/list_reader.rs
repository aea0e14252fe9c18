//! Splits a list into its items while it is still arriving, so that it is never in memory as a whole. Pure.
//!
//! serde_json reads each value. Only the punctuation of the list's two outer levels is read here.

use kube::core::ListMeta;
use serde::de::Deserialize;
use serde_json::value::RawValue;

/// An item that has not fully arrived is read again from its start, so reading waits until there is this much.
const BATCH: usize = 256 << 10;

/// The answer is not a list in the API's format.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Malformed;

#[derive(Default)]
pub(super) struct ListReader {
    unread: Vec<u8>,
    /// How much was left unread the last time. Waiting for twice that keeps a large item from being read many times.
    left_over: usize,
    place: Cursor,
    metadata: ListMeta,
}

#[derive(Clone, Default, PartialEq, Eq)]
enum Cursor {
    #[default]
    Start,
    BeforeField,
    BeforeValue(String),
    InItems,
    End,
}

impl ListReader {
    pub(super) fn push(&mut self, piece: &[u8], each: &mut impl FnMut(&RawValue)) -> Result<(), Malformed> {
        self.unread.extend_from_slice(piece);
        if self.unread.len() < BATCH.max(self.left_over * 2) {
            return Ok(());
        }
        self.read(each)
    }

    /// Reads the rest, and returns the list's metadata.
    pub(super) fn finish(mut self, each: &mut impl FnMut(&RawValue)) -> Result<ListMeta, Malformed> {
        self.read(each)?;
        if self.place == Cursor::End {
            Ok(self.metadata)
        } else {
            Err(Malformed)
        }
    }

    fn read(&mut self, each: &mut impl FnMut(&RawValue)) -> Result<(), Malformed> {
        let mut unread = std::mem::take(&mut self.unread);
        let mut rest = &unread[..];
        while let Some(after) = self.step(rest.trim_ascii_start(), each)? {
            rest = after;
        }
        self.left_over = rest.len();
        unread.drain(..unread.len() - self.left_over);
        self.unread = unread;
        Ok(())
    }

    /// Reads one sign or one value, and returns what follows. `None` if more has to arrive first.
    fn step<'a>(&mut self, text: &'a [u8], each: &mut impl FnMut(&RawValue)) -> Result<Option<&'a [u8]>, Malformed> {
        let Some((&sign, after_sign)) = text.split_first() else {
            return Ok(None);
        };
        let (place, rest) = match (&self.place, sign) {
            (Cursor::Start, b'{') | (Cursor::InItems, b']') => (Cursor::BeforeField, after_sign),
            (Cursor::Start | Cursor::End, _) => return Err(Malformed),
            (Cursor::BeforeField | Cursor::InItems, b',') | (Cursor::BeforeValue(_), b':') => {
                return Ok(Some(after_sign));
            }
            (Cursor::BeforeField, b'}') => (Cursor::End, after_sign),
            (Cursor::BeforeValue(field), b'[') if field == "items" => (Cursor::InItems, after_sign),
            (place, _) => {
                let Some((value, rest)) = next_value(text)? else {
                    return Ok(None);
                };
                let place = match place {
                    Cursor::InItems => {
                        each(value);
                        Cursor::InItems
                    }
                    Cursor::BeforeValue(field) if field == "metadata" => {
                        self.metadata = decode::<Option<ListMeta>>(value)?.unwrap_or_default();
                        Cursor::BeforeField
                    }
                    Cursor::BeforeValue(_) => Cursor::BeforeField,
                    _ => Cursor::BeforeValue(decode(value)?),
                };
                (place, rest)
            }
        };
        self.place = place;
        Ok(Some(rest))
    }
}

/// The value that `text` starts with, and what follows it. A number at the very end may not be complete.
fn next_value(text: &[u8]) -> Result<Option<(&RawValue, &[u8])>, Malformed> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>();
    match values.next() {
        Some(Ok(value)) => Ok(text
            .get(values.byte_offset()..)
            .filter(|rest| !rest.is_empty())
            .map(|rest| (value, rest))),
        // serde_json calls a number that stops halfway invalid, and not unfinished.
        Some(Err(error)) if !error.is_eof() && !text.last().is_some_and(|last| b"+-.eE".contains(last)) => {
            Err(Malformed)
        }
        _ => Ok(None),
    }
}

fn decode<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Result<T, Malformed> {
    serde_json::from_str(value.get()).map_err(|_| Malformed)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Reads after every piece, so that each place where a piece can end is tried.
    fn check(text: &str, size: usize) -> Result<(Vec<Value>, Option<String>), Malformed> {
        let mut items = Vec::new();
        let mut each = |item: &RawValue| items.push(serde_json::from_str(item.get()).unwrap());
        let mut reader = ListReader::default();
        for piece in text.as_bytes().chunks(size) {
            reader.push(piece, &mut each)?;
            reader.read(&mut each)?;
        }
        let metadata = reader.finish(&mut each)?;
        Ok((items, metadata.resource_version))
    }

    #[test]
    fn a_list_reads_the_same_wherever_its_pieces_end() {
        let items = vec![
            json!({"a": "]},\"é😀\u{1}", "b": [-1.5e30, true, null]}),
            json!({"items": []}),
        ];
        let list = json!({"apiVersion": "v1", "count": 12, "items": items, "metadata": {"resourceVersion": "7"}});
        for text in [format!("{list}"), format!("{list:#}\n")] {
            for size in 1..40 {
                assert_eq!(check(&text, size), Ok((items.clone(), Some("7".into()))), "{size}");
            }
            assert_eq!(check(&text[..text.len() - 3], 5), Err(Malformed));
        }
        assert_eq!(check(r#"{"items":null,"metadata":{}}"#, 3), Ok((Vec::new(), None)));
        assert_eq!(check("<html>", 3), Err(Malformed));
    }

    #[test]
    fn only_a_few_items_are_held_at_a_time() {
        let text = json!({"items": vec![json!({"a": "x".repeat(1 << 20)}); 12]}).to_string();
        let mut reader = ListReader::default();
        for piece in text.as_bytes().chunks(16 << 10) {
            reader.push(piece, &mut |_| ()).unwrap();
            assert!(reader.unread.len() < 3 << 20);
        }
    }
}
