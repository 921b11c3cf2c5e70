//! Which counters each of Intel's events may use.

use super::super::registers::{FIRST_FIXED, Set, select};
use super::cores::Core;

const ALL: Set = Set::GENERAL;
const LOW_FOUR: Set = Set::range(0, 3);

/// The counters for a config. Some may not exist.
pub(super) fn counters(core: Core, config: u64) -> Set {
    let code = config as u16;
    // A fixed counter has no field for anything but the code.
    let is_plain = config & !(select::CODE | select::ANY_THREAD) == 0;
    let fixed = |index: u8| Set::of(FIRST_FIXED + index) & Set(if is_plain { !0 } else { 0 });
    match code.to_le_bytes() {
        // No event has this code: it stands for a fixed counter.
        [0, number @ 1..=8] => fixed(number - 1),
        [0xc0, 0] => general(core, code) | fixed(0),
        [0xc0, 1] if core == Core::IceLake => general(core, code) | fixed(0),
        [0x3c, 0] => general(core, code) | fixed(1),
        [0x3c, 1] if core.has_general_reference_cycles() => general(core, code) | fixed(2),
        _ => general(core, code),
    }
}

/// Each table matches on the whole code, then on the event alone.
fn general(core: Core, code: u16) -> Set {
    let both = (code, code as u8);
    match core {
        Core::Core2 => match both {
            (_, 0x10 | 0x14 | 0x18 | 0xa1 | 0xc9 | 0xcb) => Set::of(0),
            (_, 0x11..=0x13 | 0x19) => Set::of(1),
            _ => ALL,
        },
        Core::Nehalem => match both {
            (_, 0x40..=0x43 | 0x48 | 0x4e | 0x51 | 0x63) => Set::range(0, 1),
            _ => ALL,
        },
        Core::Westmere => match both {
            (_, 0x51 | 0x63) => Set::range(0, 1),
            (_, 0x60 | 0xb3) => Set::of(0),
            _ => ALL,
        },
        Core::SandyBridge => match both {
            (0x01c0, _) => Set::of(1),
            (0x02a3 | 0x06a3, _) | (_, 0x48) => Set::of(2),
            (_, 0xcd) => Set::of(3),
            (0x04a3 | 0x05a3, _) | (_, 0xd0..=0xd3) => LOW_FOUR,
            _ => ALL,
        },
        Core::IvyBridge => match both {
            (0x01c0, _) => Set::of(1),
            (0x0148 | 0x08a3 | 0x0ca3, _) => Set::of(2),
            (0x0279 | 0x019c | 0x02a3 | 0x04a3 | 0x05a3 | 0x06a3, _) | (_, 0xd0..=0xd3) => LOW_FOUR,
            _ => ALL,
        },
        Core::Haswell => match both {
            (0x01c0, _) => Set::of(1),
            (0x0148 | 0x08a3 | 0x0ca3, _) => Set::of(2),
            (_, 0xcd) => Set::of(3),
            (0x04a3, _) | (_, 0xd0..=0xd3) => LOW_FOUR,
            _ => ALL,
        },
        Core::Broadwell => match both {
            (0x0148, _) => Set::of(2),
            (_, 0xa3) if code & 0x0800 != 0 => Set::of(2),
            (_, 0xcd | 0xd0..=0xd2) => LOW_FOUR,
            _ => ALL,
        },
        Core::Skylake => match both {
            (0x01c0, _) => Set::of(1),
            (_, 0xc6 | 0xcd | 0xd0..=0xd2) => LOW_FOUR,
            _ => ALL,
        },
        Core::IceLake => ice_lake(both),
        Core::GoldenCove => golden_cove(both),
        Core::LionCove => lion_cove(both),
        _ => ALL,
    }
}

fn ice_lake(both: (u16, u8)) -> Set {
    match both {
        (0x04a3 | 0x10a3 | 0x14a3, _) => ALL,
        (_, 0x03..=0x0a | 0x1f..=0x28 | 0x32 | 0x48..=0x56 | 0x60..=0x8b | 0xa3)
        | (_, 0xa8..=0xb0 | 0xb7..=0xbd | 0xd0..=0xe6 | 0xef..=0xf4) => LOW_FOUR,
        _ => ALL,
    }
}

fn golden_cove(both: (u16, u8)) -> Set {
    match both {
        (_, 0x2e | 0x3c) => ALL,
        (0x04a4 | 0x08a4 | 0x02cd, _) | (_, 0xce) => Set::of(0),
        (0x01cd, _) => Set::range(1, 7),
        (0x01a3 | 0x02a3 | 0x05a3 | 0x06a3 | 0x08a3 | 0x0ca3, _)
        | (_, 0x01..=0x8f | 0xd0..=0xdf) => LOW_FOUR,
        _ => ALL,
    }
}

fn lion_cove(both: (u16, u8)) -> Set {
    match both {
        (0x04a4 | 0x08a4, _) => Set::of(0),
        (0x02cd, _) => Set::range(0, 1),
        (0x0148 | 0x0175 | 0x08a3 | 0x0ca3, _) => Set::of(2),
        (0x10a4 | 0x01b1, _) => Set::of(3),
        (0x01cd, _) => Set::range(2, 9),
        (0x87d0, _) => ALL,
        (0x012a | 0x012b | 0x00e0, _) | (_, 0x20 | 0xd0..=0xdf) => LOW_FOUR,
        _ => ALL,
    }
}
