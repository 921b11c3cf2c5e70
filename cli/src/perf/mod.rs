//! File-mode `perf.data`.
//!
//! Every image, the kernel too, appears as an ordinary file mapped into a user process. That is the
//! one arrangement in which stock perf finds and demangles the symbols without being told where.

mod file;
mod records;
mod threads;
mod trace;

use std::fs;
use std::io::{Seek, Write};

use anyhow::Result;
use kpmu::wire::Record;

use self::file::PerfFile;
use self::records::{Mapping, Origin, Records};
use self::threads::Threads;
use self::trace::Tracer;
use crate::input::Input;
use crate::ui;

/// Writes the whole recording. Records stay in the log's order: with no round markers in the file,
/// perf sorts all of them by time.
pub fn write(input: &Input, out: impl Write + Seek) -> Result<()> {
    let recording = &input.recording;
    if !recording.knows_clock_rate() {
        let name = &recording.name;
        ui::warn(format!(
            "{name} does not give the clock's rate; times in perf.data are in ticks"
        ));
    }
    let has_trace = recording.events.iter().any(|event| event.wire.branch_trace);
    let threads = Threads::new(recording);
    let mut file = PerfFile::begin(out, &recording.events, has_trace)?;
    let mut records = Records::new(has_trace);
    let mut tracer = Tracer::default();
    if has_trace {
        records.trace_info();
    }
    describe_processes(input, &threads, has_trace, &mut records)?;

    let origin = |event, cpu, task: Option<u32>, ticks| Origin {
        id: file::event_id(event),
        thread: task.map(|task| threads.of(task)).unwrap_or_default(),
        cpu,
        // To perf, 0 and the greatest value mean that a record has no time.
        time: recording.nanoseconds(ticks).clamp(1, u64::MAX - 1),
    };
    let index = |id| recording.event_index(id);
    let sampled = recording
        .events
        .iter()
        .position(|event| event.samples > 0)
        .unwrap_or(0);
    let mut result = Ok(());
    recording.for_each("writing", |record| {
        match record {
            Record::Sample(s) => {
                records.sample(origin(index(s.event), s.cpu, Some(s.task), s.time), &s)
            }
            Record::Lost(lost) => {
                records.lost(origin(sampled, lost.cpu, None, lost.time), lost.count)
            }
            Record::Throttle(t) => {
                records.throttle(origin(index(t.event), t.cpu, None, t.time), t.throttled)
            }
            Record::Trace(t, branches) => {
                let origin = origin(index(t.event), t.cpu, Some(t.task), t.time);
                tracer.add(t, origin, branches, &mut records);
            }
            _ => {}
        }
        let bytes = records.take();
        if result.is_ok() {
            result = file.append(bytes.as_slice());
        }
    });
    result?;
    tracer.finish(&mut records);
    file.append(records.take().as_slice())?;
    Ok(file.finish(&input.layout.machine(), recording.cpus)?)
}

fn describe_processes(
    input: &Input,
    threads: &Threads,
    has_trace: bool,
    records: &mut Records,
) -> Result<()> {
    records.silence_kernel_map_warning();
    for (id, task) in &input.recording.tasks {
        records.comm(threads.of(*id), &task.name);
    }
    for (space, process) in threads.processes() {
        for region in input.layout.regions(space) {
            let elf = input.layout.elf(region);
            let path = match elf {
                Some(elf) => fs::canonicalize(&elf.path)?.into_os_string(),
                None => format!("[{}]", region.name).into(),
            };
            let mut mapping = Mapping {
                start: region.start,
                len: region.len,
                offset: region.offset,
                path: path.as_encoded_bytes(),
                build_id: elf.and_then(|elf| elf.build_id),
            };
            records.mmap(process, &mapping);
            if has_trace && trace::lower(region.start) != region.start {
                mapping.start = trace::lower(region.start);
                records.mmap(process, &mapping);
            }
        }
    }
    Ok(())
}
