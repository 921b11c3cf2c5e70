use std::fmt;

use kpmu::{Error, text};

use crate::machine::machine;

const LISTING: &str = "
List of pre-defined events (to be used in -e):

  cpu-cycles OR cycles                               [Hardware event] (model)
  instructions                                       [Hardware event] (model)
  page-faults OR faults                              [Software event]
  L1-dcache-load-misses                              [Hardware cache event] (model)
  soft/PAGE_FAULT.READ/                              [Kernel PMU event]
  soft/READ/                                         [Kernel PMU event]
  intel_bts//                                        [Kernel PMU event]
  instructions OR cpu/instructions/                  [Kernel PMU event] (model)
  cstate_core/c6-residency/                          [Kernel PMU event]
  cstate_pkg/c6-residency/                           [Kernel PMU event]
  msr/tsc/                                           [Kernel PMU event]
  power/energy-pkg/                                  [Kernel PMU event]
  i915/rcs0-busy/                                    [Kernel PMU event]
  i915/actual-frequency/                             [Kernel PMU event]
  rNNN                                               [Raw hardware event descriptor] (model)
  cpu/t1=v1[,t2=v2,t3 ...]/modifier                  [Raw hardware event descriptor] (model)
       terms: event umask edge ldlat

Absent PMUs:

  cstate_module   the CPU has no modules

";

fn listing() -> String {
    let mut out = String::new();
    text::list(&machine(), &mut out).unwrap();
    out
}

#[test]
fn the_list_has_perfs_layout_with_models_marked_and_absences_explained() {
    assert_eq!(listing(), LISTING);
}

#[test]
fn every_listed_name_parses() {
    let listing = listing();
    let events = listing.lines().filter(|line| line.contains(" event]"));
    let names: Vec<_> = events
        .flat_map(|line| line[..52].trim().split(" OR "))
        .collect();
    assert_eq!(machine().attrs(&names.join(",")).len(), 17);
}

#[test]
fn a_sink_that_fills_up_anywhere_is_reported() {
    struct Room(usize);
    impl fmt::Write for Room {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 = self.0.checked_sub(text.len()).ok_or(fmt::Error)?;
            Ok(())
        }
    }
    let machine = machine();
    for room in 0..LISTING.len() {
        assert_eq!(text::list(&machine, &mut Room(room)), Err(Error::Sink));
    }
}
