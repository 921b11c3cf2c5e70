use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kpmu::backend::tile::{Level, Reservation, Tile, Variant};
use kpmu::model::ManualHost;
use kpmu::model::tile::Model;
use kpmu::pmu::{Event, Index, Request, Standalone, Transition};
use kpmu::{Attr, Claim, Error, Kind, Pmu, Privilege};

use crate::bench::*;

const SOFTWARE: Attr = Attr::new(Kind::SOFTWARE, 0);

#[test]
fn refused_event_leaves_the_reservation_free() {
    let mut tile = Bench::gx();
    assert_eq!(tile.init(SOFTWARE), Err(Error::NotMine));
    let unknown = Attr::new(Kind::HARDWARE, 7);
    assert_eq!(tile.init(unknown), Err(Error::InvalidConfig));
    assert!(tile.reservation.claim().is_ok());
}

#[test]
fn rival_makes_our_events_busy_but_not_those_of_other_pmus() {
    let mut tile = Bench::gx();
    let rival = tile.reservation.claim().unwrap();
    assert_eq!(tile.init(SOFTWARE), Err(Error::NotMine));
    assert_eq!(tile.init(CYCLES).map_err(Error::errno), Err(16));
    assert!(tile.reservation.claim().is_err() && !tile.reservation.has_events());
    drop(rival);
    assert!(tile.init(CYCLES).is_ok());
}

#[test]
fn reservation_lasts_until_the_last_event_is_destroyed() {
    let mut tile = Bench::gx();
    let [first, second] = [(); 2].map(|()| tile.init(CYCLES).unwrap());
    tile.destroy(first);
    tile.destroy(first);
    assert!(tile.reservation.has_events() && tile.reservation.claim().is_err());
    tile.destroy(second);
    assert!(!tile.reservation.has_events() && tile.reservation.claim().is_ok());
}

#[test]
fn rivals_registers_are_left_alone_and_reset_after_it() {
    let mut tile = Bench::gx();
    let rival = tile.reservation.claim().unwrap();
    tile.chip.lose_power();
    assert_eq!(tile.interrupt(), Claim::NotMine);
    tile.transition(Transition::Wake);
    assert!(tile.tape.is_empty());
    drop(rival);

    for _ in 0..2 {
        let event = tile.added(CYCLES);
        assert!(!tile.chip.is_counting());
        tile.del(event);
        tile.destroy(event);
        drop(tile.reservation.claim().unwrap());
        tile.chip.lose_power();
    }
}

/// Opens and closes events, and calls `opened` with each outcome while the event is live.
fn churn(reservation: &Reservation, opened: impl Fn(Result<(), Error>)) {
    let (chip, request) = (Model::gx(), Request::for_cpu(&CYCLES, Privilege::Kernel));
    let mut pmu = Tile::new(&chip, Variant::Gx, Level::Pl2, reservation);
    let mut alone = Standalone::new(0, ManualHost::new(), &[]);
    for _ in 0..50_000 {
        let mut event = Event::new(&request, Index::new(0)).unwrap();
        opened(pmu.event_init(&request, &mut event, &mut alone.context()));
        pmu.destroy(&mut event);
    }
}

#[test]
fn racing_tiles_never_find_each_other_busy() {
    let reservation = Reservation::new();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| churn(&reservation, |opened| assert_eq!(opened, Ok(()))));
        }
    });
    assert!(!reservation.has_events());
}

#[test]
fn no_event_is_live_while_a_racing_rival_is_the_owner() {
    let (reservation, is_rivals) = (Reservation::new(), AtomicBool::new(false));
    let check = |opened: Result<(), Error>| assert!(opened.is_err() || !is_rivals.load(SeqCst));
    std::thread::scope(|scope| {
        let tiles = [(); 2].map(|()| scope.spawn(|| churn(&reservation, check)));
        while !tiles.iter().all(|tile| tile.is_finished()) {
            if let Ok(_rival) = reservation.claim() {
                is_rivals.store(true, SeqCst);
                std::thread::yield_now();
                is_rivals.store(false, SeqCst);
            }
        }
    });
    assert!(reservation.claim().is_ok());
}
