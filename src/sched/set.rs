//! A CPU's backends: a tuple, so that every call to one is static.

use core::time::Duration;

use crate::pmu::{
    Claim, Context, Description, Direct, Event, Index, Members, Pause, Pmu, Request, Table,
    Transition,
};
use crate::{Error, Sampling};

/// A tuple of up to 14 backends.
///
/// They are offered events, paused and served in this order, and resumed in reverse.
///
/// The trait is sealed: only tuples of [`Pmu`]s have it, and its methods are the core's own.
pub trait PmuSet: Dispatch {}

impl<T: Dispatch> PmuSet for T {}

/// The methods of [`Pmu`], sent to the backend at a place in the tuple, or to all of them.
#[doc(hidden)]
#[expect(unnameable_types, reason = "it seals `PmuSet`")]
pub trait Dispatch {
    const LEN: u8;

    fn describe(&self, pmu: u8) -> Option<Description>;
    fn fits(&self, pmu: u8, group: &[Event]) -> bool;
    fn poll_interval(&self, pmu: u8) -> Option<Duration>;
    fn make_room(&mut self, pmu: u8, at: Index, all: &mut Table<'_>, cx: &mut Context<'_>) -> bool;

    fn init(&mut self, ask: &Request<'_>, event: &mut Event, cx: &mut Context<'_>) -> Outcome;
    fn add(&mut self, event: &mut Event, cx: &mut Context<'_>) -> Outcome;
    fn del(&mut self, event: &mut Event, cx: &mut Context<'_>);
    fn start(&mut self, event: &mut Event, cx: &mut Context<'_>) -> Outcome;
    fn add_and_start(&mut self, event: &mut Event, cx: &mut Context<'_>) -> Outcome;
    fn stop(&mut self, event: &mut Event, cx: &mut Context<'_>);
    fn read(&mut self, event: &mut Event, cx: &mut Context<'_>);
    fn destroy(&mut self, event: &mut Event);
    fn inherit(&mut self, event: &mut Event) -> Outcome;
    fn set_sampling(&mut self, event: &mut Event, sampling: Sampling) -> Outcome;
    fn reader(&self, event: &Event) -> Option<u32>;
    fn direct(&self, event: &Event) -> Option<Direct>;

    fn visit(&self, visit: &mut dyn FnMut(&dyn Pmu));
    fn pause(&mut self, reason: Pause);
    fn resume(&mut self, reason: Pause);
    fn interrupt(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>) -> Claim;
    fn rearm(&mut self);
    /// As `interrupt` and `timer`, for one that had to wait. They need less stack and more time.
    fn late_interrupt(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>) -> Claim;
    fn late_timer(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>);
    fn timer(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>);
    fn probe(&mut self, tally: usize, all: &mut Table<'_>, cx: &mut Context<'_>);
    fn tick(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>);
    fn shortest_poll_interval(&self) -> Option<Duration>;
    fn next_deadline(&self, cx: &mut Context<'_>) -> Option<u64>;
    fn transition(&mut self, transition: Transition, cx: &mut Context<'_>);
}

type Outcome = Result<(), Error>;

/// Makes a call in a stack frame of its own, which is gone again before the next.
#[inline(never)]
fn apart<B, R>(
    pmu: &mut B,
    all: &mut Table<'_>,
    cx: &mut Context<'_>,
    verb: impl FnOnce(&mut B, &mut Table<'_>, &mut Context<'_>) -> R,
) -> R {
    verb(pmu, all, cx)
}

/// The lesser of two deadlines or intervals, where `None` is never.
#[inline(always)]
pub(super) fn lesser<T: Ord + Copy>(a: Option<T>, b: Option<T>) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}

/// Implements [`Dispatch`] for each tuple that begins with the places so far. It carries them in
/// order and in reverse, and then the places still to come.
macro_rules! tuples {
    ([$($n:tt $B:ident)*] [$($back:tt)*]) => {};
    ([$($n:tt $B:ident)*] [$($back:tt)*] $next:tt $Next:ident $($rest:tt)*) => {
        tuple!([$($n $B)* $next $Next] [$next $($back)*]);
        tuples!([$($n $B)* $next $Next] [$next $($back)*] $($rest)*);
    };
}

macro_rules! tuple {
    ([$($n:tt $B:ident)+] [$($back:tt)+]) => {
        impl<$($B: Pmu),+> Dispatch for ($($B,)+) {
            const LEN: u8 = [$($n),+].len() as u8;

            #[inline(always)]
            fn describe(&self, pmu: u8) -> Option<Description> {
                match pmu { $($n => Some(self.$n.describe()),)+ _ => None }
            }
            fn fits(&self, pmu: u8, group: &[Event]) -> bool {
                match pmu { $($n => self.$n.fits(Members::of(pmu, group)),)+ _ => false }
            }
            #[inline(always)]
            fn poll_interval(&self, pmu: u8) -> Option<Duration> {
                match pmu { $($n => self.$n.poll_interval(),)+ _ => None }
            }
            #[inline(always)]
            fn make_room(&mut self, pmu: u8, at: Index, all: &mut Table<'_>, cx: &mut Context<'_>) -> bool {
                match pmu { $($n => self.$n.make_room(at, all, &mut cx.lend()),)+ _ => false }
            }

            #[inline(always)]
            fn init(&mut self, ask: &Request<'_>, event: &mut Event, cx: &mut Context<'_>) -> Outcome {
                $(event.pmu = $n;
                match self.$n.event_init(ask, event, &mut cx.lend()) {
                    Err(Error::NotMine) => {}
                    outcome => return outcome,
                })+
                Err(Error::NoSuchEvent)
            }
            #[inline(always)]
            fn add(&mut self, event: &mut Event, cx: &mut Context<'_>) -> Outcome {
                match event.pmu { $($n => self.$n.add(event, &mut cx.lend()),)+ _ => Err(Error::NotMine) }
            }
            #[inline(always)]
            fn del(&mut self, event: &mut Event, cx: &mut Context<'_>) {
                match event.pmu { $($n => self.$n.del(event, &mut cx.lend()),)+ _ => {} }
            }
            #[inline(always)]
            fn start(&mut self, event: &mut Event, cx: &mut Context<'_>) -> Outcome {
                match event.pmu { $($n => self.$n.start(event, &mut cx.lend()),)+ _ => Err(Error::NotMine) }
            }
            #[inline(always)]
            fn add_and_start(&mut self, event: &mut Event, cx: &mut Context<'_>) -> Outcome {
                match event.pmu {
                    $($n => { self.$n.add(event, &mut cx.lend())?; self.$n.start(event, &mut cx.lend()) })+
                    _ => Err(Error::NotMine),
                }
            }
            #[inline(always)]
            fn stop(&mut self, event: &mut Event, cx: &mut Context<'_>) {
                match event.pmu { $($n => self.$n.stop(event, &mut cx.lend()),)+ _ => {} }
            }
            #[inline(always)]
            fn read(&mut self, event: &mut Event, cx: &mut Context<'_>) {
                match event.pmu { $($n => self.$n.read(event, &mut cx.lend()),)+ _ => {} }
            }
            #[inline(always)]
            fn destroy(&mut self, event: &mut Event) {
                match event.pmu { $($n => self.$n.destroy(event),)+ _ => {} }
            }
            fn inherit(&mut self, event: &mut Event) -> Outcome {
                match event.pmu { $($n => self.$n.inherit(event),)+ _ => Err(Error::NotMine) }
            }
            fn set_sampling(&mut self, event: &mut Event, sampling: Sampling) -> Outcome {
                match event.pmu { $($n => self.$n.set_sampling(event, sampling),)+ _ => Err(Error::NotMine) }
            }
            fn reader(&self, event: &Event) -> Option<u32> {
                match event.pmu { $($n => self.$n.reader(event),)+ _ => None }
            }
            fn direct(&self, event: &Event) -> Option<Direct> {
                match event.pmu { $($n => self.$n.direct(event),)+ _ => None }
            }

            fn visit(&self, visit: &mut dyn FnMut(&dyn Pmu)) {
                $(visit(&self.$n);)+
            }
            #[inline(always)]
            fn pause(&mut self, reason: Pause) {
                $(self.$n.pause(reason);)+
            }
            #[inline(always)]
            fn resume(&mut self, reason: Pause) {
                $(self.$back.resume(reason);)+
            }
            #[inline(always)]
            fn interrupt(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>) -> Claim {
                Claim::NotMine$(.max(self.$n.interrupt(all, &mut cx.lend())))+
            }
            #[inline(always)]
            fn late_interrupt(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>) -> Claim {
                Claim::NotMine$(.max(apart(&mut self.$n, all, cx, Pmu::interrupt)))+
            }
            #[inline(always)]
            fn late_timer(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>) {
                $(apart(&mut self.$n, all, cx, Pmu::timer);)+
            }
            #[inline(always)]
            fn rearm(&mut self) {
                $(self.$n.rearm();)+
            }
            #[inline(always)]
            fn timer(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>) {
                $(self.$n.timer(all, &mut cx.lend());)+
            }
            #[inline(always)]
            fn probe(&mut self, tally: usize, all: &mut Table<'_>, cx: &mut Context<'_>) {
                $(self.$n.probe(tally, all, &mut cx.lend());)+
            }
            #[inline(always)]
            fn tick(&mut self, all: &mut Table<'_>, cx: &mut Context<'_>) {
                $(self.$n.tick(all, &mut cx.lend());)+
            }
            #[inline(always)]
            fn shortest_poll_interval(&self) -> Option<Duration> {
                let shortest = None;
                $(let shortest = lesser(shortest, self.$n.poll_interval());)+
                shortest
            }
            fn next_deadline(&self, cx: &mut Context<'_>) -> Option<u64> {
                [$(self.$n.next_deadline(&mut cx.lend())),+].into_iter().fold(None, lesser)
            }
            fn transition(&mut self, transition: Transition, cx: &mut Context<'_>) {
                $(self.$n.transition(transition, &mut cx.lend());)+
            }
        }
    };
}

tuples!([] [] 0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L 12 M 13 N);
