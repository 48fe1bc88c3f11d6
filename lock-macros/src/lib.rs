//! The attributes of `lock-core`. Depend on that crate, which re-exports them.

use proc_macro::TokenStream;

/// Expands to the duration parser, so that `lock-core` reads settings as the attributes read options.
#[doc(hidden)]
#[proc_macro]
pub fn __duration_parser(_: TokenStream) -> TokenStream {
    include_str!("duration.rs")
        .parse()
        .expect("the file is valid Rust")
}
