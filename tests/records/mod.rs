//! Reads the lines of a log back.

use kpmu::wire::{Decoder, Line, MAX_PAYLOAD, Record, Skipped};

/// Shows `visit` each record, in order. Every line must be whole.
pub fn each_record(
    lines: impl IntoIterator<Item = impl AsRef<str>>,
    mut visit: impl FnMut(Record<'_>),
) -> Skipped {
    let (mut decoder, mut skipped) = (Decoder::new(), Skipped::default());
    for text in lines {
        let mut payload = [0; MAX_PAYLOAD];
        let line = Line::parse(text.as_ref().as_bytes(), &mut payload).unwrap();
        skipped += decoder.decode(line.records, &mut visit);
    }
    skipped
}
