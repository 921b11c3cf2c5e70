//! A CPU's place, from CPUID.

use kpmu::backend::readers::Topology;
use kpmu::hal::x86::{Cpuid, Leaf};
use kpmu::model::x86::Leaves;

/// Adds a leaf of levels, each with its type, its shift and its number of CPUs.
fn with_levels(leaves: Leaves, leaf: u32, id: u32, levels: &[(u32, u32, u32)]) -> Leaves {
    (levels.iter().zip(0..)).fold(leaves, |leaves, (&(kind, shift, cpus), n)| {
        leaves.with(leaf, n, [shift, cpus, kind << 8 | n, id])
    })
}

#[test]
fn thread_and_core_levels_divide_the_apic_id() {
    let leaves = with_levels(Leaves::haswell_ult(), 0xb, 0x13, &[(1, 1, 2), (2, 4, 4)]);
    assert_eq!(Topology::detect(&leaves), Topology::new(1, 9));
}

#[test]
fn die_level_counts_only_if_there_are_several_dies() {
    let detect = |cpus| {
        let levels = [(1, 1, 2), (2, 6, 48), (5, 7, cpus)];
        Topology::detect(&with_levels(Leaves::intel(6, 0x55), 0x1f, 0xc5, &levels))
    };
    assert_eq!(detect(96), Topology::new(1, 0x62).on_die(3));
    assert_eq!(detect(48), Topology::new(1, 0x62));
}

#[test]
fn module_goes_by_the_first_core_on_its_l2_cache() {
    let leaves = with_levels(
        Leaves::intel(6, 0xaf),
        0x1f,
        0x1a,
        &[(1, 1, 1), (2, 9, 144)],
    )
    .with(4, 0, [1 << 5 | 1, 0, 0, 0])
    .with(4, 1, [7 << 14 | 2 << 5 | 3, 0, 0, 0]);
    assert_eq!(
        Topology::detect(&leaves),
        Topology::new(0, 13).in_module(12)
    );
}

#[test]
fn cpu_without_levels_is_placed_by_its_numbers_of_threads_and_cores() {
    let sixteen_threads = |leaves: Leaves| {
        leaves.edit(1, 0, |it| {
            (it.ebx, it.edx) = (0x15 << 24 | 16 << 16, 1 << 28)
        })
    };
    let intel = sixteen_threads(Leaves::intel(6, 0x1a)).with(4, 0, [7 << 26 | 0x21, 0, 0, 0]);
    let zen = sixteen_threads(Leaves::amd(0x17, 1))
        .with(0x8000_0008, 0, [0, 0, 4 << 12 | 15, 0])
        .with(0x8000_001e, 0, [0x15, 1 << 8, 0, 0]);
    for leaves in [intel, zen] {
        assert_eq!(Topology::detect(&leaves), Topology::new(1, 10));
    }
}

#[test]
fn leaves_of_all_ones_end_the_search() {
    struct AllOnes;
    impl Cpuid for AllOnes {
        fn cpuid(&self, _: u32, _: u32) -> Leaf {
            [u32::MAX; 4].into()
        }
        fn leaf(&self, leaf: u32, subleaf: u32) -> Leaf {
            self.cpuid(leaf, subleaf)
        }
    }
    assert_eq!(Topology::detect(&AllOnes), Topology::new(1, u32::MAX));
}
