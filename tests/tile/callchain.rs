use std::ops::ControlFlow;

use kpmu::backend::tile::Callchain;
use kpmu::pmu::Table;
use kpmu::record::Record;
use kpmu::{Frame, Mode, Pmu};

use crate::bench::*;

const LINK: usize = 0xff00;

fn callers(frames: &[usize]) -> Vec<usize> {
    let frames = frames.iter().map(|&pc| (pc, Mode::Kernel));
    Callchain::new(frames, LINK).callers().to_vec()
}

#[test]
fn sampled_address_and_syscall_link_are_left_out() {
    assert_eq!(callers(&[PC, 0xa, LINK, 0xb]), [0xa, 0xb]);
}

#[test]
fn syscall_link_uses_up_one_of_the_sixteen_frames() {
    let mut frames: Vec<usize> = (1..=20).collect();
    assert_eq!(callers(&frames), frames[1..17]);
    frames[2] = LINK;
    assert_eq!(callers(&frames).len(), 15);
    assert_eq!(callers(&frames).last(), Some(&17));
}

#[test]
fn no_frame_or_one_gives_no_callers() {
    assert_eq!(callers(&[]), []);
    assert_eq!(callers(&[PC]), []);
}

#[test]
fn endless_unwinder_is_asked_for_seventeen_frames() {
    let mut asked = 0;
    let frames = std::iter::repeat((LINK, Mode::Kernel)).inspect(|_| asked += 1);
    assert_eq!(Callchain::new(frames, LINK).callers(), []);
    assert_eq!(asked, 17);
}

#[test]
fn sample_in_a_system_call_lists_each_frame_once() {
    let kernel = [PC, 0xf010, LINK].map(|pc| (pc, Mode::Kernel));
    let user = [0x100, 0x200, 0x300].map(|pc| (pc, Mode::User));
    let chain = Callchain::new(kernel.into_iter().chain(user), LINK);
    assert_eq!(Callchain::new(user, LINK).callers(), [0x200, 0x300]);

    let mut tile = Bench::gx();
    tile.running(CYCLES.period(10).callchain());
    tile.work(10);
    let frame = Frame::kernel(PC).with_callers(chain.callers());
    let table = &mut Table::new(&mut tile.events);
    (tile.pmu).interrupt(table, &mut tile.alone.context_at(&frame));

    let mut chains = Vec::new();
    let read = tile.alone.ring().read(|record| {
        if let Record::Sample(sample) = record {
            chains.push((sample.pc, sample.kernel.collect::<Vec<_>>()));
        }
        ControlFlow::Continue(())
    });
    assert_eq!((read, chains), (Ok(()), vec![(PC as u64, vec![0xf010])]));
}
