//! Every backend that has a bus, behind the real core, with something going wrong at every point.
//!
//! A trial runs a whole [script](script) on a new machine with one mishap in it. A sweep is a
//! trial for each place where that mishap can be.

mod boards;
mod books;
mod glimpse;
mod graphics;
mod machine;
mod script;
mod tapped;
mod tracer;
mod trial;
mod verdict;

use kpmu::model::Stuck;

use tracer::BadIndex;
use trial::{Mishap, Survey};

/// A module of tests for each board, with any that are its own.
macro_rules! sweep {
    ($($board:ident $(+ $own:ident)?,)*) => {$(
        mod $board {
            sweep!(@tests $board:
                foreign_nmi_at_any_access_changes_nothing,
                overflow_at_any_access_loses_nothing,
                fault_at_any_access_is_survived_and_reported,
                reads_of_all_ones_or_zeros_give_bounded_work_and_counts,
                register_that_is_stuck_gives_bounded_work_and_counts,
                clock_that_steps_back_gives_bounded_times,
                $($own,)?
            );
        }
    )*};
    (@tests $board:ident: $($test:ident,)*) => {$(
        #[test]
        fn $test() {
            for survey in crate::Survey::all(crate::boards::$board) {
                crate::$test(&survey);
            }
        }
    )*};
}

sweep! {
    intel_v1,
    intel_v3,
    intel_v4,
    intel_with_bts + bad_index_at_any_moment_is_reported,
    amd_legacy,
    amd_perfmon_v2,
    bts + bad_index_at_any_moment_is_reported,
    bts_snapshot + bad_index_at_any_moment_is_reported,
    cstate,
    rapl,
    msr,
    tile_gx,
    tile_pro,
    i915_rc6,
    i915_windowed_rc6,
    i915_busy,
    i915_frequency,
    armv8,
    armv8_wide,
    sbi,
}

fn foreign_nmi_at_any_access_changes_nothing(survey: &Survey) {
    survey.try_each(survey.accesses().map(|at| (at, Mishap::ForeignNmi)));
}

fn overflow_at_any_access_loses_nothing(survey: &Survey) {
    survey.try_each(survey.accesses().map(|at| (at, Mishap::Overflow)));
}

fn fault_at_any_access_is_survived_and_reported(survey: &Survey) {
    survey.try_each(survey.accesses().map(|at| (at, Mishap::Fault)));
}

/// For one operation, after which a counter seems to step back, or for good.
fn reads_of_all_ones_or_zeros_give_bounded_work_and_counts(survey: &Survey) {
    let stuck = [Stuck::ALL_ONES, Stuck::ALL_ZEROS];
    let mishaps = stuck.map(|stuck| [Mishap::Glitch(stuck), Mishap::Breakdown(stuck)]);
    survey.try_each(
        survey
            .steps()
            .flat_map(|at| mishaps.concat().into_iter().map(move |it| (at, it))),
    );
}

/// Among these are the status bits that never clear.
fn register_that_is_stuck_gives_bounded_work_and_counts(survey: &Survey) {
    let values = [Stuck::ALL_ONES, Stuck::ALL_ZEROS, Stuck::bits(1, 0)];
    let stuck = survey
        .registers()
        .flat_map(|register| values.map(|it| it.only(register)));
    let places = survey.before_and_after_opening();
    survey.try_each(stuck.flat_map(|stuck| places.map(|at| (at, Mishap::Breakdown(stuck)))));
}

fn clock_that_steps_back_gives_bounded_times(survey: &Survey) {
    survey.try_each(survey.steps().map(|at| (at, Mishap::ClockStepsBack)));
}

/// Each kind at every step, and the kinds in turn at every access.
fn bad_index_at_any_moment_is_reported(survey: &Survey) {
    let kinds = BadIndex::ALL.map(Mishap::BadIndex);
    let at_steps = survey.steps().flat_map(|at| kinds.map(|it| (at, it)));
    survey.try_each(at_steps.chain(survey.accesses().zip(kinds.into_iter().cycle())));
}
