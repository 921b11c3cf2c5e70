//! What a test does to the atomics. loom's threads all run on one real thread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use loom::sync::atomic::AtomicU64;

/// The most atomics that one model may touch.
const POOL: usize = 160;

/// In words. The models of hardware are large in a debug build.
const STACK: usize = 1 << 16;

/// loom takes the making of an atomic for a write, so all are made before any thread starts.
struct Pool {
    spare: Vec<Twin>,
    taken: HashMap<usize, Twin>,
}

type Interruption = (usize, Box<dyn FnOnce()>);

thread_local! {
    static SHARED: RefCell<Option<Pool>> = const { RefCell::new(None) };
    static NMI: Cell<Option<Interruption>> = const { Cell::new(None) };
}

/// Runs `test` in every order of its threads, and with every value that a load may see.
pub fn model(test: fn()) {
    let mut model = loom::model::Builder::new();
    model.max_branches = 10_000;
    model.check(move || {
        SHARED.set(None);
        spawn(test).join().unwrap();
        SHARED.set(None);
    });
}

/// Ends a model's set-up. From here on loom sees every access, and no atomic may move.
pub fn share() {
    let twin = |_| Twin {
        cell: Rc::new(AtomicU64::new(0)),
        first: 0,
        latest: Rc::default(),
    };
    SHARED.set(Some(Pool {
        spare: (0..POOL).map(twin).collect(),
        taken: HashMap::new(),
    }));
}

/// Starts another CPU.
pub fn spawn<T: Send + 'static>(
    run: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new()
        .stack_size(STACK)
        .spawn(run)
        .unwrap()
}

/// Runs `nmi` to its end just before the `nth` atomic access from now. A thread is no model of an
/// NMI, as what an NMI interrupts stands still.
pub fn interrupt_at(nth: usize, nmi: impl FnOnce() + 'static) {
    NMI.set(Some((nth, Box::new(nmi))));
}

/// Calls off the NMI, and says whether it was still to come.
pub fn cancel_interrupt() -> bool {
    NMI.take().is_some()
}

pub(crate) fn is_shared() -> bool {
    SHARED.with_borrow(Option::is_some)
}

/// The atomic at `address` is about to be used.
pub(crate) fn access(address: usize, value: impl FnOnce() -> u64) -> Option<Twin> {
    match NMI.take() {
        Some((0, nmi)) => nmi(),
        Some((left, nmi)) => NMI.set(Some((left - 1, nmi))),
        None => {}
    }
    SHARED.with_borrow_mut(|pool| {
        let Pool { spare, taken } = pool.as_mut()?;
        let twin = taken.entry(address).or_insert_with(|| Twin {
            first: value(),
            ..spare.pop().expect("the model touches too many atomics")
        });
        Some(twin.clone())
    })
}

/// One of loom's atomics. It was made as 0, so it holds the value XOR the first one.
#[derive(Clone)]
pub(crate) struct Twin {
    cell: Rc<AtomicU64>,
    first: u64,
    /// What was last put into `cell`.
    latest: Rc<Cell<u64>>,
}

impl Twin {
    pub(crate) fn load(&self, order: Ordering) -> u64 {
        self.cell.load(order) ^ self.first
    }

    pub(crate) fn store(&self, value: u64, order: Ordering) {
        self.cell.store(value ^ self.first, order);
        self.latest.set(value ^ self.first);
    }

    pub(crate) fn exchange(
        &self,
        old: u64,
        new: u64,
        success: Ordering,
        failure: Ordering,
    ) -> Result<u64, u64> {
        let (old, new) = (old ^ self.first, new ^ self.first);
        let seen = self.cell.compare_exchange(old, new, success, failure);
        seen.inspect(|_| self.latest.set(new))
            .map(|it| it ^ self.first)
            .map_err(|it| it ^ self.first)
    }

    /// Guesses the value, where a load would add stale ones that only make it try again.
    pub(crate) fn update(&self, order: Ordering, apply: impl Fn(u64) -> u64) -> u64 {
        let mut old = self.latest.get() ^ self.first;
        loop {
            match self.exchange(old, apply(old), order, Ordering::Relaxed) {
                Ok(_) => return old,
                Err(actual) => old = actual,
            }
        }
    }
}
