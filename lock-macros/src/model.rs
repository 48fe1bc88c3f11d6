//! What one attribute asks for.

use std::time::Duration;

use proc_macro2::Span;
use syn::{Expr, Ident, Path, Result, parse_quote};

use crate::function::Function;
use crate::keys::{self, Key};
use crate::options::{Kind, Options};
use crate::values::{self, Fallback, Value};

const MAX_STRIPES: u32 = 10_000;

/// One attribute: a layer around the body.
pub(crate) struct Layer {
    pub krate: Path,
    pub keys: Vec<Key>,
    pub wait: Option<Wait>,
    pub fallback: Option<Fallback>,
    pub map_err: Option<Expr>,
    pub client: Option<Expr>,
    pub action: Action,
}

pub(crate) enum Wait {
    For(Value<Duration>),
    Forever,
}

pub(crate) enum Action {
    Lock(Box<Lock>),
    RateLimit(Value<(u32, Duration)>),
}

pub(crate) struct Lock {
    pub lease: Option<Value<Duration>>,
    pub hold_at_least: Option<Value<Duration>>,
    /// A variant of `Mode`.
    pub mode: Option<&'static str>,
    pub fair: bool,
    pub permits: Option<Value<u32>>,
    pub stripes: Option<Value<u32>>,
    pub stripe_by: Option<Expr>,
    pub retries: Option<Value<u32>>,
    pub backoff: Option<Value<(Duration, Duration)>>,
    pub max_waiters: Option<Value<u32>>,
    /// A variant of `OnLost`.
    pub on_lost: Option<&'static str>,
    pub hold: Option<Ident>,
    pub transaction: Option<Transaction>,
}

pub(crate) struct Transaction {
    pub db: Expr,
    /// The body's name for it.
    pub name: Ident,
    /// A variant of `Isolation`.
    pub isolation: Option<Value<&'static str>>,
}

pub(crate) fn crate_path(options: &Options) -> Result<Path> {
    let written = options.read("crate", values::path)?;
    Ok(written.unwrap_or_else(|| parse_quote!(::lock_core)))
}

impl Layer {
    pub(crate) fn new(options: &Options, function: &Function) -> Result<Self> {
        Ok(Self {
            krate: crate_path(options)?,
            keys: match options.get("keys") {
                Some(entry) => keys::several(entry, function)?,
                None => keys::one(options.require("key")?, function)?,
            },
            wait: options.read("wait", |entry| {
                Ok(values::duration_or(entry, "forever")?.map_or(Wait::Forever, Wait::For))
            })?,
            fallback: options.read("fallback", values::fallback)?,
            map_err: options.read("map_err", values::expression)?,
            client: options.read("client", values::expression)?,
            action: match options.kind {
                Kind::Lock | Kind::Transaction => Action::Lock(Box::new(Lock::new(options)?)),
                Kind::RateLimit => Action::RateLimit(values::rate(options.require("rate")?)?),
            },
        })
    }

    pub(crate) fn transaction(&self) -> Option<&Transaction> {
        match &self.action {
            Action::Lock(lock) => lock.transaction.as_ref(),
            Action::RateLimit(_) => None,
        }
    }

    pub(crate) fn has_one_name(&self) -> bool {
        matches!(self.keys.as_slice(), [key] if key.is_one_name())
    }
}

impl Lock {
    fn new(options: &Options) -> Result<Self> {
        let count = |option, max| options.read(option, |entry| values::count(entry, 1..=max));
        let choice = |option, of| options.read(option, |entry| values::choice(entry, of));
        Ok(Self {
            lease: (options.read("lease", |entry| values::duration_or(entry, "auto"))?).flatten(),
            hold_at_least: options.read("hold_at_least", values::duration)?,
            mode: choice("mode", ["Read", "Write"])?,
            fair: options.read("fair", values::flag)?.unwrap_or(false),
            permits: count("permits", u32::MAX)?,
            stripes: count("stripes", MAX_STRIPES)?,
            stripe_by: options.read("stripe_by", values::expression)?,
            retries: count("retries", u32::MAX)?,
            backoff: options.read("backoff", values::backoff)?,
            max_waiters: count("max_waiters", u32::MAX)?,
            on_lost: choice("on_lost", ["Cancel", "Finish"])?,
            hold: options.read("hold", values::binding)?,
            transaction: match options.kind {
                Kind::Transaction => Some(Transaction::new(options)?),
                Kind::Lock | Kind::RateLimit => None,
            },
        })
    }
}

impl Transaction {
    fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            db: values::expression(options.require("db")?)?,
            name: transaction_name(options)?,
            isolation: options.read("isolation", values::isolation)?,
        })
    }

    /// The variable that `db` is, looking through `&mut *` and the like.
    pub(crate) fn source(&self) -> Option<&Ident> {
        let mut db = &self.db;
        loop {
            db = match db {
                Expr::Path(path) => return path.path.get_ident(),
                Expr::Group(inner) => &inner.expr,
                Expr::Paren(inner) => &inner.expr,
                Expr::Reference(inner) => &inner.expr,
                Expr::Unary(inner) => &inner.expr,
                _ => return None,
            };
        }
    }
}

pub(crate) fn transaction_name(options: &Options) -> Result<Ident> {
    // With the span of a token that the user wrote, the name is visible under `macro_rules!` too.
    let span = (options.get("db")).map_or_else(Span::call_site, |db| db.name.span());
    let written = options.read("tx", values::binding)?;
    Ok(written.unwrap_or_else(|| Ident::new("tx", span)))
}
