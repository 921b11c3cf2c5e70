//! The atomic types.

#![expect(missing_docs, reason = "they are core's")]

use core::sync::atomic::{self as real, Ordering};

use crate::checker::{self, Twin};

pub fn fence(order: Ordering) {
    if checker::is_shared() {
        loom::sync::atomic::fence(order);
    }
}

macro_rules! atomic {
    ($name:ident, $type:ty, $narrow:expr, $($update:ident = $apply:expr),*) => {
        #[derive(Debug, Default)]
        #[repr(transparent)]
        pub struct $name(real::$name);

        impl $name {
            pub const fn new(value: $type) -> Self {
                Self(real::$name::new(value))
            }

            pub const fn into_inner(self) -> $type {
                self.0.into_inner()
            }

            pub const fn as_ptr(&self) -> *mut $type {
                self.0.as_ptr()
            }

            fn twin(&self) -> Option<Twin> {
                checker::access(core::ptr::from_ref(self).addr(), || self.0.load(Ordering::Relaxed) as u64)
            }

            pub fn load(&self, order: Ordering) -> $type {
                self.twin().map_or_else(|| self.0.load(order), |twin| $narrow(twin.load(order)))
            }

            pub fn store(&self, value: $type, order: Ordering) {
                match self.twin() {
                    Some(twin) => twin.store(value as u64, order),
                    None => self.0.store(value, order),
                }
            }

            pub fn compare_exchange(&self, old: $type, new: $type, success: Ordering, failure: Ordering) -> Result<$type, $type> {
                match self.twin() {
                    Some(twin) => twin.exchange(old as u64, new as u64, success, failure).map($narrow).map_err($narrow),
                    None => self.0.compare_exchange(old, new, success, failure),
                }
            }

            pub fn fetch_update(&self, set: Ordering, fetch: Ordering, mut update: impl FnMut($type) -> Option<$type>) -> Result<$type, $type> {
                let mut old = self.load(fetch);
                while let Some(new) = update(old) {
                    match self.compare_exchange(old, new, set, fetch) {
                        Err(actual) => old = actual,
                        done => return done,
                    }
                }
                Err(old)
            }

            $(pub fn $update(&self, value: $type, order: Ordering) -> $type {
                let apply: fn($type, $type) -> $type = $apply;
                match self.twin() {
                    Some(twin) => $narrow(twin.update(order, |old| apply($narrow(old), value) as u64)),
                    None => self.0.$update(value, order),
                }
            })*
        }
    };
    ($($name:ident: $type:ty),*) => {$(
        atomic!($name, $type, |word: u64| word as $type,
            swap = |_, new| new,
            fetch_and = |a, b| a & b,
            fetch_or = |a, b| a | b,
            fetch_add = <$type>::wrapping_add,
            fetch_sub = <$type>::wrapping_sub,
            fetch_max = Ord::max
        );
    )*};
}

atomic!(AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
atomic!(
    AtomicBool,
    bool,
    |word: u64| word != 0,
    swap = |_, new| new,
    fetch_and = |a, b| a & b,
    fetch_or = |a, b| a | b
);
