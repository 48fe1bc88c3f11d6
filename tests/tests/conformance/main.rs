//! The promises of the library, each written once and run for every kind of lock on every store.
//!
//! A test is named `topic::behaviour::store::kind`, so `::redis::` or `::fair` selects a row or a column.
//!
//! To stay quick, the stores other than `memory` and `redis` run each behaviour with one of its kinds and a smaller
//! crowd, as `topic::behaviour::store`. With `FULL_CONFORMANCE=1` they run every kind at full size.

#[macro_use]
mod stores;

/// Runs each `async fn(&Case)` for the listed kinds on every store. One that is left out is reported as dead code.
macro_rules! matrix {
    (every_kind: $($test:ident),+ $(,)?) => {
        matrix!([exclusive, fair, write, read, permits, keys, stripes]: $($test),+);
    };
    (exclusive_kinds: $($test:ident),+ $(,)?) => {
        matrix!([exclusive, fair, write, keys, stripes]: $($test),+);
    };
    ($kinds:tt: $($test:ident),+ $(,)?) => {
        $(mod $test {
            on_every_store!($test, $kinds);
        })+
    };
    (@store $store:ident, $test:ident, [$($kind:ident),+]) => {
        mod $store {
            $(#[test]
            fn $kind() {
                crate::case::run(crate::stores::$store(), &crate::kinds::$kind(), |case| {
                    Box::pin(super::super::$test(case))
                });
            })+
        }
    };
    (@sample $store:ident, $test:ident, [$($kind:ident),+]) => {
        #[test]
        fn $store() {
            let (name, kinds) = (concat!(stringify!($store), stringify!($test)), [$(crate::kinds::$kind()),+]);
            crate::case::run_sample(crate::stores::$store, name, &kinds, |case| Box::pin(super::$test(case)));
        }
    };
}

mod case;
mod kinds;

mod auto_traits;
mod exclusion;
mod fair;
mod fencing;
mod hold_at_least;
mod limits;
mod loss;
mod operating;
mod permits;
mod rate_limit;
mod read_write;
mod reentry;
mod release;
mod runtimes;
mod several_keys;
mod stripes;
mod waiting;
