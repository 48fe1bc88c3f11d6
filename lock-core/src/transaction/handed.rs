//! How the attributes tell, by type alone, what a function was handed.

use std::ops::Deref;

use super::driver::{Database, Transaction};
use super::joined::Joining;
use super::outermost::Beginning;
use crate::scope;

/// What `db = ..` can be. The attribute calls it as a method, which looks through references and
/// smart pointers, and the method's name is what the compiler reports as missing.
pub trait Source {
    /// What begins a transaction, or joins one.
    type Entrance;

    /// Clones a pool, or borrows a transaction.
    fn pool_or_mutable_transaction(self) -> Self::Entrance;
}

impl<D: Database> Source for &D {
    type Entrance = Beginning<D>;

    fn pool_or_mutable_transaction(self) -> Beginning<D> {
        Beginning(self.clone())
    }
}

impl<'a, X: Transaction> Source for &'a mut X {
    type Entrance = Joining<'a, X>;

    fn pool_or_mutable_transaction(self) -> Joining<'a, X> {
        Joining(self)
    }
}

/// A transaction, or a connection that may be in one.
pub trait InTransaction {
    fn transaction(&self) -> Option<usize>;
}

impl<X: Transaction> InTransaction for X {
    fn transaction(&self) -> Option<usize> {
        Some(self.identity())
    }
}

/// An argument of any type. In `(&&&&&Argument(&x)).is_unmanaged()`, method lookup picks the first
/// implementation below that fits the type of `x`.
pub struct Argument<'a, T: ?Sized>(pub &'a T);

/// Implemented for an [`Argument`] of any type.
pub trait Handed {
    /// Whether it is a transaction that no enclosing call began.
    fn is_unmanaged(&self) -> bool;
}

fn is_unmanaged(handed: &(impl InTransaction + ?Sized)) -> bool {
    let managed = || scope::transaction().map(|ledger| ledger.identity);
    (handed.transaction()).is_some_and(|identity| managed() != Some(identity))
}

impl<T: InTransaction> Handed for &&&&Argument<'_, T> {
    fn is_unmanaged(&self) -> bool {
        is_unmanaged(self.0)
    }
}

impl<T: Deref<Target: InTransaction>> Handed for &&&Argument<'_, T> {
    fn is_unmanaged(&self) -> bool {
        is_unmanaged(&**self.0)
    }
}

impl<T: Deref<Target: Deref<Target: InTransaction>>> Handed for &&Argument<'_, T> {
    fn is_unmanaged(&self) -> bool {
        is_unmanaged(&***self.0)
    }
}

impl<T: Deref<Target: InTransaction>> Handed for &Argument<'_, Option<T>> {
    fn is_unmanaged(&self) -> bool {
        self.0.as_deref().is_some_and(is_unmanaged)
    }
}

impl<T: ?Sized> Handed for Argument<'_, T> {
    fn is_unmanaged(&self) -> bool {
        false
    }
}
