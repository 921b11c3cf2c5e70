//! Any bytes decode without a panic, and every sample among them survives being encoded again.

#![no_main]

use kpmu::wire::{self, Decoder, Encoder, Line, MAX_PAYLOAD, Record};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(found) = wire::find(data) {
        let _ = Line::parse(&data[found], &mut [0; MAX_PAYLOAD]);
    }

    // As records, since no fuzzer gets past a checksum. 0xfe parts the lines.
    let (mut decoder, mut encoder) = (Decoder::new(), Encoder::new());
    let (mut log, mut first) = (String::new(), Vec::new());
    for records in data.split(|&byte| byte == 0xfe) {
        decoder.decode(records, |record| match record {
            Record::Sample(sample) => {
                encoder.sample(&mut log, &sample).unwrap();
                first.push(fields(&sample));
            }
            Record::Trace(_, branches) => assert!(branches.count() <= 128 * records.len()),
            _ => {}
        });
    }
    encoder.flush(&mut log).unwrap();

    let mut second = Vec::new();
    for text in log.lines() {
        let mut payload = [0; MAX_PAYLOAD];
        let line = Line::parse(text.as_bytes(), &mut payload).unwrap();
        decoder.decode(line.records, |record| match record {
            Record::Sample(sample) => second.push(fields(&sample)),
            other => panic!("{other:?} was never written"),
        });
    }
    assert_eq!(first, second);
});

fn fields(s: &wire::Sample<'_>) -> ([u32; 4], [u64; 3], [Vec<u64>; 2]) {
    (
        [s.event, s.cpu, s.task, s.user_mode.into()],
        [s.time, s.period, s.pc],
        [s.kernel.into(), s.user.into()],
    )
}
