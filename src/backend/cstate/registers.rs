//! The residency counters. A counter's place in its list is its config.

/// A counter: the number of its C-state, its event's name, and its MSR.
pub(super) type Register = (u8, &'static str, u32);

pub(super) const CORE: &[Register] = &[
    (1, "c1-residency", 0x660),
    (3, "c3-residency", 0x3fc),
    (6, "c6-residency", 0x3fd),
    (7, "c7-residency", 0x3fe),
];

/// On the Xeon Phi, 0x3fd belongs to the module.
pub(super) const KNIGHTS_CORE_C6: u32 = 0x3ff;

pub(super) const MODULE: &[Register] = &[(6, "c6-residency", 0x664)];

pub(super) const PACKAGE: &[Register] = &[
    (2, "c2-residency", 0x60d),
    (3, "c3-residency", 0x3f8),
    (6, "c6-residency", 0x3f9),
    (7, "c7-residency", 0x3fa),
    (8, "c8-residency", 0x630),
    (9, "c9-residency", 0x631),
    (10, "c10-residency", 0x632),
];

/// Silvermont has package C6 where the others have C7.
pub(super) const SILVERMONT_PACKAGE_C6: u32 = 0x3fa;
