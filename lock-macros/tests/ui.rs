//! The compile errors, word for word. `TRYBUILD=overwrite` renews the snapshots.
//!
//! They live in this package so that the cases compile against `lock-core` alone, with its
//! default features.

#[test]
fn compile_errors() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
