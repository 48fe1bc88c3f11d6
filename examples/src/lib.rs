//! The programs are in `examples/`. This library only compiles the manual's snippets as doctests.

#[cfg(doctest)]
#[doc = include_str!("../../docs/attributes.md")]
struct Attributes;
