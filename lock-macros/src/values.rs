//! Readers for each shape of option value.

use std::ops::RangeInclusive;
use std::time::Duration;

use quote::ToTokens;
use syn::{Expr, ExprLit, Ident, Lit, LitStr, Pat, Path, Result, UnOp};

use crate::options::Entry;
use crate::{duration, rate};

/// A literal, checked now, or an expression, checked by `lock-core` when it runs.
pub(crate) enum Value<T> {
    Known(T),
    Computed(Box<Expr>),
}

pub(crate) enum Fallback {
    /// `fallback = expr`: for a busy lock or a spent rate only.
    WhenRefused(Box<Expr>),
    /// `fallback = |err| expr`: for every failure to get in.
    OnAnyError(Box<Pat>, Box<Expr>),
}

pub(crate) fn string(expr: &Expr) -> Option<&LitStr> {
    match expr {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text),
        _ => None,
    }
}

/// Whether the value is this string, such as `"auto"`.
pub(crate) fn is_word(entry: &Entry, word: &str) -> bool {
    string(&entry.value).is_some_and(|text| text.value().trim().eq_ignore_ascii_case(word))
}

fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Unary(unary) => matches!(unary.op, UnOp::Neg(_)) && is_literal(&unary.expr),
        other => matches!(other, Expr::Lit(_)),
    }
}

/// A string in the format of `parse`, or an expression.
fn text<T>(
    entry: &Entry,
    what: &str,
    parse: impl FnOnce(&str) -> std::result::Result<T, String>,
) -> Result<Value<T>> {
    match string(&entry.value) {
        Some(text) => (parse(&text.value()).map(Value::Known)).map_err(|why| entry.error(why)),
        None if is_literal(&entry.value) => Err(entry.expected(what)),
        None => Ok(Value::Computed(Box::new(entry.value.clone()))),
    }
}

pub(crate) fn duration(entry: &Entry) -> Result<Value<Duration>> {
    text(entry, "a duration with a unit, in quotes", duration::parse)
}

/// A duration, or `None` for the option's one special word.
pub(crate) fn duration_or(entry: &Entry, word: &str) -> Result<Option<Value<Duration>>> {
    if is_word(entry, word) {
        return Ok(None);
    }
    let with_word = |error| entry.error(format!("{error}\n`{}` may also be {word:?}", entry.name));
    duration(entry).map(Some).map_err(with_word)
}

pub(crate) fn backoff(entry: &Entry) -> Result<Value<(Duration, Duration)>> {
    text(entry, "two durations, in quotes", |text| {
        let (first, longest) = text.split_once("..").ok_or_else(|| {
            format!(r#"{text:?} is not a range; give the first and the longest pause, as in "100ms..3s""#)
        })?;
        let longest = longest.strip_prefix('=').unwrap_or(longest);
        Ok((duration::parse(first)?, duration::parse(longest)?))
    })
}

pub(crate) fn rate(entry: &Entry) -> Result<Value<(u32, Duration)>> {
    text(entry, "a count and a period, in quotes", rate::parse)
}

pub(crate) fn count(entry: &Entry, range: RangeInclusive<u32>) -> Result<Value<u32>> {
    if !is_literal(&entry.value) {
        return Ok(Value::Computed(Box::new(entry.value.clone())));
    }
    let number = syn::parse2::<syn::LitInt>(entry.value.to_token_stream())
        .map_err(|_| entry.expected("a whole number without quotes"))?;
    match number.base10_parse() {
        Ok(count) if range.contains(&count) => Ok(Value::Known(count)),
        _ if *range.end() == u32::MAX && number.base10_digits().starts_with(['0', '-']) => {
            Err(entry.error(format!(
                "`{}` must be at least {}; raise it, or remove the option",
                entry.name,
                range.start()
            )))
        }
        _ => Err(entry.expected(&format!(
            "a number from {} to {}",
            range.start(),
            range.end()
        ))),
    }
}

/// One of two words, as the name of the `lock-core` variant that it stands for.
pub(crate) fn choice(entry: &Entry, variants: [&'static str; 2]) -> Result<&'static str> {
    let [one, other] = variants.map(str::to_lowercase);
    (variants.into_iter().find(|word| is_word(entry, word)))
        .ok_or_else(|| entry.expected(&format!("{one:?} or {other:?}")))
}

/// A level in any usual spelling, as the name of its `Isolation` variant; or an expression.
pub(crate) fn isolation(entry: &Entry) -> Result<Value<&'static str>> {
    const LEVELS: &str = r#""read committed", "repeatable read" or "serializable""#;
    text(entry, LEVELS, |text| {
        let letters = text.replace([' ', '_', '-'], "");
        let mut variants = ["ReadCommitted", "RepeatableRead", "Serializable"].into_iter();
        (variants.find(|variant| variant.eq_ignore_ascii_case(&letters)))
            .ok_or_else(|| format!("`isolation` takes {LEVELS}"))
    })
}

pub(crate) fn flag(entry: &Entry) -> Result<bool> {
    let name = &entry.name;
    syn::parse2::<syn::LitBool>(entry.value.to_token_stream())
        .map(|flag| flag.value)
        .map_err(|_| entry.error(format!("`{name}` is on or off; write just `{name}`")))
}

pub(crate) fn binding(entry: &Entry) -> Result<Ident> {
    syn::parse2(entry.value.to_token_stream())
        .map_err(|_| entry.expected("a variable name without quotes"))
}

pub(crate) fn path(entry: &Entry) -> Result<Path> {
    match string(&entry.value) {
        Some(text) => text.parse(),
        None => syn::parse2(entry.value.to_token_stream()),
    }
    .map_err(|_| entry.expected("a path"))
}

pub(crate) fn expression(entry: &Entry) -> Result<Expr> {
    match string(&entry.value) {
        Some(_) => Err(entry.expected("an expression without quotes")),
        None => Ok(entry.value.clone()),
    }
}

pub(crate) fn fallback(entry: &Entry) -> Result<Fallback> {
    match expression(entry)? {
        Expr::Closure(closure) if closure.inputs.len() == 1 => Ok(Fallback::OnAnyError(
            Box::new(closure.inputs[0].clone()),
            closure.body,
        )),
        Expr::Closure(_) => Err(entry.error(
            "write `fallback = expr`, which runs only when needed, or `fallback = |err| expr`",
        )),
        value => Ok(Fallback::WhenRefused(Box::new(value))),
    }
}
