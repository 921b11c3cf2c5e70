use kpmu::backend::tile::{Level, Reservation, Tile, Variant};
use kpmu::model::ManualHost;
use kpmu::model::conformance::{self, Fixture};
use kpmu::model::tile::Model;
use kpmu::{Attr, Pmu};

use crate::bench::{CYCLES, model_of};

struct Rig {
    variant: Variant,
    level: Level,
    chip: &'static Model,
    reservation: Reservation,
}

impl Fixture for Rig {
    fn backend(&self) -> impl Pmu {
        Tile::new(self.chip, self.variant, self.level, &self.reservation)
    }

    fn attr(&self) -> Attr<'static> {
        CYCLES
    }

    fn occur(&self, times: u64, _: &ManualHost) {
        self.chip.retire(self.level as u8, times);
    }

    fn take_interrupt(&self) -> bool {
        self.chip.take_interrupt(self.level as u8)
    }

    fn lose_power(&self) {
        self.chip.lose_power();
    }

    fn is_at_rest(&self) -> bool {
        !self.chip.is_counting() && !self.reservation.has_events() && self.chip.faults() == 0
    }
}

#[test]
fn both_variants_keep_the_rules_of_the_trait_at_both_levels() {
    for variant in [Variant::Pro, Variant::Gx] {
        for level in [Level::Pl1, Level::Pl2] {
            let new = || Rig {
                variant,
                level,
                chip: model_of(variant),
                reservation: Reservation::new(),
            };
            conformance::check(new).unwrap();
        }
    }
}
