//! Which options each attribute has, and which of them were written.

use proc_macro2::{Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, Ident, LitStr, Result, Token};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Lock,
    Transaction,
    RateLimit,
}

/// An option's name, and an example of its use for error messages.
type Spec = (&'static str, &'static str);

const COMMON: &[Spec] = &[
    ("key", r#"key = "stock:<sku_id>""#),
    ("wait", r#"wait = "3s""#),
    ("fallback", "fallback = Ok(())"),
    ("map_err", "map_err = MyError::Lock"),
    ("client", "client = self.locks"),
    ("crate", "crate = my_locks"),
];

const LOCK: &[Spec] = &[
    ("keys", r#"keys = ["account:<from>", "account:<to>"]"#),
    ("lease", r#"lease = "10s""#),
    ("hold_at_least", r#"hold_at_least = "5m""#),
    ("mode", r#"mode = "read""#),
    ("fair", "fair"),
    ("permits", "permits = 8"),
    ("stripes", "stripes = 10"),
    ("stripe_by", "stripe_by = user_id"),
    ("retries", "retries = 5"),
    ("backoff", r#"backoff = "100ms..3s""#),
    ("max_waiters", "max_waiters = 500"),
    ("on_lost", r#"on_lost = "finish""#),
    ("hold", "hold = hold"),
];

const TRANSACTION: &[Spec] = &[
    ("db", "db = self.pool"),
    ("tx", "tx = txn"),
    ("isolation", r#"isolation = "read committed""#),
];

const RATE_LIMIT: &[Spec] = &[("rate", r#"rate = "100/s""#)];

/// What other lock libraries call our options.
const SYNONYMS: &[(&str, &str)] = &[
    ("name", "key"),
    ("timeout", "wait"),
    ("ttl", "lease"),
    ("expire", "lease"),
    ("limit", "rate"),
    ("pool", "db"),
    ("database", "db"),
];

impl Kind {
    pub(crate) const ALL: &[Self] = &[Self::Lock, Self::Transaction, Self::RateLimit];

    pub(crate) fn attribute(self) -> &'static str {
        match self {
            Self::Lock => "distributed_lock",
            Self::Transaction => "transactional_locked",
            Self::RateLimit => "rate_limited",
        }
    }

    fn specs(self) -> impl Iterator<Item = &'static Spec> {
        let groups: &[&[Spec]] = match self {
            Self::Lock => &[COMMON, LOCK],
            Self::Transaction => &[COMMON, LOCK, TRANSACTION],
            Self::RateLimit => &[COMMON, RATE_LIMIT],
        };
        groups.iter().copied().flatten()
    }

    fn example(self, option: &str) -> Option<&'static str> {
        let spec = self.specs().find(|(name, _)| *name == option)?;
        Some(spec.1)
    }

    fn unknown(self, option: &Ident) -> Error {
        let written = option.to_string();
        let owner = (Self::ALL.iter()).find(|kind| kind.example(&written).is_some());
        let help = if let Some(owner) = owner {
            format!("it belongs to `#[{}]`", owner.attribute())
        } else if let Some(nearest) = self.nearest(&written.to_lowercase()) {
            format!("did you mean `{nearest}`?")
        } else {
            let names: Vec<_> = self.specs().map(|(name, _)| *name).collect();
            format!("the options are {}", names.join(", "))
        };
        let attribute = self.attribute();
        let message = format!("`#[{attribute}]` has no option `{written}`; {help}");
        Error::new(option.span(), message)
    }

    fn nearest(self, written: &str) -> Option<&'static str> {
        let own = self.specs().map(|&(name, _)| (name, name));
        let synonyms = (SYNONYMS.iter().copied()).filter(|(_, ours)| self.example(ours).is_some());
        own.chain(synonyms)
            .map(|(spelling, ours)| (strsim::jaro_winkler(written, spelling), ours))
            .filter(|(likeness, _)| *likeness > 0.8)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, ours)| ours)
    }
}

/// One `name = value`. A flag written alone has the value `true`.
pub(crate) struct Entry {
    pub name: Ident,
    pub value: Expr,
    pub example: &'static str,
}

impl Entry {
    /// An error on the value.
    pub(crate) fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new_spanned(&self.value, message)
    }

    /// An error on the value, for one of the wrong shape.
    pub(crate) fn expected(&self, what: &str) -> Error {
        let Self { name, example, .. } = self;
        self.error(format!("`{name}` takes {what}, as in `{example}`"))
    }
}

/// The options of one attribute: each one known, none repeated.
pub(crate) struct Options {
    pub kind: Kind,
    span: Span,
    entries: Vec<Entry>,
}

impl Options {
    pub(crate) fn parse(kind: Kind, span: Span, tokens: TokenStream) -> Result<Self> {
        let entries = Vec::new();
        let mut options = Self {
            kind,
            span,
            entries,
        };
        let parser = |input: ParseStream| {
            while !input.is_empty() {
                options.parse_entry(input)?;
                if !input.is_empty() && input.parse::<Option<Token![,]>>()?.is_none() {
                    return Err(input.error("expected `,` between options"));
                }
            }
            Ok(())
        };
        parser.parse2(tokens)?;
        Ok(options)
    }

    fn parse_entry(&mut self, input: ParseStream) -> Result<()> {
        if input.peek(LitStr) {
            let text = input.parse::<LitStr>()?.token();
            let message = format!("an option needs its name; write `key = {text}`");
            return Err(Error::new(text.span(), message));
        }
        let name = Ident::parse_any(input)?;
        let written = name.to_string();
        let example = (self.kind.example(&written)).ok_or_else(|| self.kind.unknown(&name))?;
        if self.get(&written).is_some() {
            let message = format!("`{name}` is given twice; remove one");
            return Err(Error::new(name.span(), message));
        }
        let has_equals = input.parse::<Option<Token![=]>>()?.is_some();
        let value = if has_equals && !input.is_empty() && !input.peek(Token![,]) {
            ungroup(input.parse()?)
        } else if example == written {
            syn::parse_quote!(true)
        } else {
            let message = format!("`{name}` needs a value, as in `{example}`");
            return Err(Error::new(name.span(), message));
        };
        self.entries.push(Entry {
            name,
            value,
            example,
        });
        Ok(())
    }

    pub(crate) fn get(&self, option: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == option)
    }

    /// Reads the option's value, if it was written.
    pub(crate) fn read<T>(
        &self,
        option: &str,
        read: impl FnOnce(&Entry) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(option).map(read).transpose()
    }

    pub(crate) fn require(&self, option: &str) -> Result<&Entry> {
        self.get(option).ok_or_else(|| {
            let attribute = self.kind.attribute();
            let example = self.kind.example(option).unwrap_or(option);
            let message = format!("`#[{attribute}]` needs `{option}`, as in `{example}`");
            Error::new(self.span, message)
        })
    }
}

/// Removes the invisible group that `macro_rules!` puts around a `$value`.
pub(crate) fn ungroup(expr: Expr) -> Expr {
    match expr {
        Expr::Group(group) => ungroup(*group.expr),
        other => other,
    }
}
