//! What the attributes expand to. Not public API: it changes with `lock-macros`, whose version is pinned.

use std::fmt::Display;
use std::marker::PhantomData;
use std::time::Duration;

use crate::enclose::Enclosed;
use crate::telemetry::Origin;
pub use crate::telemetry::Site;
use crate::transaction::Enclosure;
pub use crate::transaction::handed::{Argument, Handed, Source};
use crate::{Hold, LockClient, LockError, LockGuard, LockRequest, client};

pub fn request(
    client: Option<LockClient>,
    names: impl IntoIterator<Item = String>,
    site: &'static Site,
) -> LockRequest {
    LockRequest::new(client, names).site(site)
}

pub fn refuse_if_unmanaged(mut request: LockRequest, is_unmanaged: bool) -> LockRequest {
    request.in_unmanaged_transaction |= is_unmanaged;
    request
}

pub fn acquire(request: LockRequest) -> impl Future<Output = Result<LockGuard, LockError>> + Send {
    request.acquire()
}

pub fn share(guard: &LockGuard) -> Hold {
    Hold::share(guard)
}

pub struct Admission {
    pub client: Option<LockClient>,
    pub name: String,
    pub rate: (u32, Duration),
    pub wait: Duration,
    pub site: &'static Site,
}

pub async fn admit(admission: Admission) -> Result<(), LockError> {
    let Admission {
        client,
        name,
        rate: (count, per),
        wait,
        site,
    } = admission;
    let client = client.map_or_else(|| client::current(&name), Ok)?;
    let mut limiter = client.rate_limiter(name, count, per).wait(wait);
    limiter.origin = Origin::Attribute(site);
    limiter.acquire().await
}

/// Stands for a function's result type. The expansion calls its methods and not free functions,
/// because the compiler says no more about a value once `checked` has failed.
pub struct Output<R>(PhantomData<fn() -> R>);

impl<R> Output<R>
where
    Self: Fallible<R>,
{
    pub fn checked() -> Self {
        Self(PhantomData)
    }
}

impl<T, E> Output<Result<T, E>> {
    pub fn none(self) -> Option<Result<T, E>> {
        None
    }

    pub fn failed(self, error: E) -> Result<T, E> {
        Err(error)
    }

    /// Gives a `map_err` closure its types.
    pub fn converter<F: FnOnce(LockError) -> E>(self, map_err: F) -> F {
        map_err
    }

    pub fn enclose<F: Future<Output = Result<T, E>>>(
        self,
        guard: LockGuard,
        body: F,
    ) -> Enclosed<F> {
        guard.enclose(body)
    }

    pub fn enclose_above_transaction<F: Future<Output = Result<T, E>>>(
        self,
        guard: LockGuard,
        body: F,
    ) -> Enclosed<F> {
        guard.enclose(body).above_transaction()
    }

    pub fn enclose_in_transaction<F: Future<Output = Result<T, E>>>(
        self,
        enclosure: Enclosure,
        body: F,
    ) -> impl Future<Output = Result<F::Output, LockError>> {
        enclosure.enclose(body)
    }

    pub fn finishing<F: Future<Output = Result<Result<T, E>, LockError>>>(self, end: F) -> F {
        end
    }
}

impl<R> Clone for Output<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Output<R> {}

// The traits below say nothing that `Result`, `From` and `Display` do not. They exist for their
// error messages.

#[diagnostic::on_unimplemented(
    message = "this function must return a `Result`, because the call can be refused",
    label = "`{R}` is not a `Result`",
    note = "return `Result<{R}, LockError>`, or use an error type with `From<LockError>`"
)]
pub trait Fallible<R> {}

#[diagnostic::do_not_recommend]
impl<T, E> Fallible<Result<T, E>> for Output<Result<T, E>> {}

#[diagnostic::on_unimplemented(
    message = "the error type `{Self}` cannot be made from `LockError`",
    label = "a refused call is reported through this type",
    note = "implement `From<LockError>` for `{Self}`, or add the option `map_err = |err| ..`"
)]
pub trait FromLockError {
    fn convert(error: LockError) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<LockError>> FromLockError for E {
    fn convert(error: LockError) -> Self {
        error.into()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a name, because it has no `Display`",
    label = "implement `Display` for it, or use one of its fields or methods"
)]
pub trait NameText {
    fn text(&self) -> String;
}

#[diagnostic::do_not_recommend]
impl<T: Display + ?Sized> NameText for T {
    fn text(&self) -> String {
        self.to_string()
    }
}
