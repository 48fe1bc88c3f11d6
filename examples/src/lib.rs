//! The programs are in `examples/`. This library only compiles the manual's snippets as doctests.

#[cfg(doctest)]
#[doc = include_str!("../../docs/attributes.md")]
struct Attributes;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../README.zh-CN.md")]
struct ReadmeInChinese;

#[cfg(doctest)]
#[doc = include_str!("../../docs/choosing.md")]
struct Choosing;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guarantees.md")]
struct Guarantees;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Testing;

#[cfg(doctest)]
#[doc = include_str!("../../docs/redisson.md")]
struct Redisson;

#[cfg(doctest)]
#[doc = include_str!("../../docs/operations.md")]
struct Operations;

#[cfg(doctest)]
#[doc = include_str!("../../docs/deployment.md")]
struct Deployment;

#[cfg(all(doctest, feature = "databases"))]
#[doc = include_str!("../../docs/transactions.md")]
struct Transactions;
