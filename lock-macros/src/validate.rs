//! Values out of range, options that contradict each other, and results that cannot carry an error.

use std::time::Duration;

use syn::ext::IdentExt;
use syn::{Error, Result, Type};

use crate::function::Function;
use crate::model::{Action, Layer, Lock, Transaction, Wait};
use crate::options::Options;
use crate::values::{Fallback, Value};

const MIN_LEASE: Duration = Duration::from_millis(100);
const MAX_TRANSACTION_NAMES: u32 = 1000;
const MIN_PERIOD: Duration = Duration::from_millis(1);
const MAX_HOLD: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(crate) fn layer(layer: &Layer, options: &Options, function: &Function) -> Result<()> {
    let rules = Rules(options);
    match &layer.action {
        Action::Lock(lock) => {
            rules.lock(layer, lock, function)?;
            (lock.transaction.iter()).try_for_each(|own| rules.transaction(lock, own, function))
        }
        Action::RateLimit(rate) => rules.rate_limit(layer, rate),
    }
}

/// Two transactions on one function would be refused on every call.
pub(crate) fn stack(stack: &[&Options]) -> Result<()> {
    let Some(second) = stack.iter().filter_map(|options| options.get("db")).nth(1) else {
        return Ok(());
    };
    let message = "a function has one transaction; list every name in the first one's `keys`";
    Err(Error::new(second.name.span(), message))
}

/// Catches the results that are plainly no `Result`. Any other name may be an alias of one, and
/// is left to the compiler.
pub(crate) fn output(function: &Function, attribute: &str) -> Result<()> {
    const PLAIN: &str = "bool char f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize \
         String Option Vec Box";
    let message = format!(
        "a function with `#[{attribute}]` must return a `Result`, because the call can be refused; \
         return `Result<_, LockError>`, or use an error type with `From<LockError>`"
    );
    let Some(output) = &function.output else {
        return Err(Error::new(function.name().span(), message));
    };
    let is_plain = match output {
        Type::Path(named) => (named.path.segments.first())
            .is_some_and(|first| PLAIN.split(' ').any(|plain| first.ident == plain)),
        Type::Array(_) | Type::ImplTrait(_) | Type::Never(_) => true,
        Type::Reference(_) | Type::Tuple(_) => true,
        _ => false,
    };
    if is_plain {
        return Err(Error::new_spanned(output, message));
    }
    Ok(())
}

struct Rules<'a>(&'a Options);

impl Rules<'_> {
    fn lock(&self, layer: &Layer, lock: &Lock, function: &Function) -> Result<()> {
        self.refuse(
            "keys",
            self.0.get("key").is_some(),
            "`key` and `keys` cannot be combined; list every name in `keys`",
        )?;
        self.refuse(
            "permits",
            lock.mode.is_some(),
            "`permits` and `mode` cannot be combined: a semaphore has no readers or writers; remove one",
        )?;
        self.refuse(
            "permits",
            lock.stripes.is_some(),
            "`permits` and `stripes` cannot be combined; remove one",
        )?;
        self.refuse(
            "stripe_by",
            lock.stripes.is_none(),
            "`stripe_by` needs the number of stripes; add one, as in `stripes = 10`",
        )?;
        self.refuse(
            "stripes",
            !layer.has_one_name(),
            "`stripes` splits one name, and this call can lock several; use a single `key`, or remove `stripes`",
        )?;
        self.refuse(
            "backoff",
            lock.retries.is_none(),
            "`backoff` is the pause between retries; add their number, as in `retries = 5`",
        )?;
        self.refuse(
            "retries",
            matches!(layer.wait, Some(Wait::Forever)),
            "with `wait = \"forever\"` there is nothing to retry; limit `wait`, or remove `retries`",
        )?;
        self.refuse_value(
            "lease",
            matches!(lock.lease, Some(Value::Known(lease)) if !(MIN_LEASE..=MAX_HOLD).contains(&lease)),
            "`lease` must be from \"100ms\" to \"30d\"; to hold until released, write \"auto\"",
        )?;
        self.refuse_value(
            "hold_at_least",
            matches!(lock.hold_at_least, Some(Value::Known(least)) if least > MAX_HOLD),
            "`hold_at_least` can be at most \"30d\"",
        )?;
        self.refuse_value(
            "backoff",
            matches!(lock.backoff, Some(Value::Known((first, longest))) if first > longest),
            "`backoff` goes from the shortest pause to the longest; swap the two",
        )?;
        self.refuse_value(
            "hold",
            (lock.hold.as_ref())
                .is_some_and(|hold| function.names().contains(&hold.unraw().to_string())),
            "this name would hide the argument of the same name; choose another",
        )
    }

    fn transaction(&self, lock: &Lock, own: &Transaction, function: &Function) -> Result<()> {
        self.refuse(
            "permits",
            true,
            "a transaction cannot have `permits`, since no database has such a lock; \
             put `#[distributed_lock(key = \"..\", permits = ..)]` above this attribute",
        )?;
        self.refuse_value(
            "stripes",
            lock.stripe_by.is_none()
                && matches!(lock.stripes, Some(Value::Known(all)) if all > MAX_TRANSACTION_NAMES),
            "a transaction can lock at most 1,000 names; use fewer stripes, or add `stripe_by`",
        )?;
        let name = own.name.unraw();
        self.refuse_value(
            "hold",
            (lock.hold.as_ref()).is_some_and(|hold| hold.unraw() == name),
            "this is the transaction's name; choose another",
        )?;
        let hides = function.names().contains(&name.to_string())
            && own.source().is_none_or(|source| source.unraw() != name);
        if hides {
            let message = format!(
                "the body's transaction `{name}` would hide the argument of the same name; \
                 join that argument with `db = {name}`, or choose another name, as in `tx = txn`"
            );
            return Err(Error::new(name.span(), message));
        }
        Ok(())
    }

    fn rate_limit(&self, layer: &Layer, rate: &Value<(u32, Duration)>) -> Result<()> {
        self.refuse_value(
            "key",
            !layer.has_one_name(),
            "a rate limit has one name; remove the `[]` placeholder",
        )?;
        self.refuse_value(
            "rate",
            matches!(rate, Value::Known((_, period)) if !(MIN_PERIOD..=MAX_HOLD).contains(period)),
            "the period of a rate must be from 1ms to 30d",
        )?;
        self.refuse(
            "map_err",
            matches!(layer.fallback, Some(Fallback::OnAnyError(..))),
            "`map_err` would never run, because `fallback = |err| ..` gets every error; remove one",
        )
    }

    /// An error on the option's name, if it was written and `wrong` holds.
    fn refuse(&self, option: &str, wrong: bool, message: &str) -> Result<()> {
        match self.0.get(option) {
            Some(entry) if wrong => Err(Error::new(entry.name.span(), message)),
            _ => Ok(()),
        }
    }

    fn refuse_value(&self, option: &str, wrong: bool, message: &str) -> Result<()> {
        match self.0.get(option) {
            Some(entry) if wrong => Err(entry.error(message)),
            _ => Ok(()),
        }
    }
}
