//! The values of `key` and `keys`.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Error, Expr, Lit, LitStr, Result};

use crate::function::Function;
use crate::options::{Entry, ungroup};
use crate::template::{self, Part, Placeholder};
use crate::values;

pub(crate) enum Key {
    Template(Template),
    /// Any `Display` value.
    Computed(Expr),
    /// Any iterable of them.
    Iterable(Expr),
}

pub(crate) struct Template {
    pub literal: LitStr,
    pub parts: Vec<Part>,
}

impl Template {
    /// The placeholder whose `[]` makes this one name per element.
    pub(crate) fn collection(&self) -> Option<&Placeholder> {
        template::placeholders(&self.parts).find(|value| value.element_path.is_some())
    }
}

impl Key {
    pub(crate) fn is_one_name(&self) -> bool {
        match self {
            Self::Template(template) => template.collection().is_none(),
            Self::Computed(_) => true,
            Self::Iterable(_) => false,
        }
    }

    /// The key as written: the same in every call, so fit for a metric's label.
    pub(crate) fn source(&self) -> String {
        match self {
            Self::Template(template) => template.literal.value(),
            Self::Computed(expr) | Self::Iterable(expr) => expr.to_token_stream().to_string(),
        }
    }
}

pub(crate) fn one(entry: &Entry, function: &Function) -> Result<Vec<Key>> {
    if let Expr::Array(_) = entry.value {
        return Err(entry.error("`key` takes one name; for a list, write `keys = [..]`"));
    }
    Ok(vec![key(entry.value.clone(), &function.names())?])
}

pub(crate) fn several(entry: &Entry, function: &Function) -> Result<Vec<Key>> {
    let arguments = function.names();
    match &entry.value {
        Expr::Array(list) if list.elems.is_empty() => Err(entry.expected("at least one name")),
        Expr::Array(list) => (list.elems.iter())
            .map(|element| key(ungroup(element.clone()), &arguments))
            .collect(),
        Expr::Lit(_) => Err(entry.error("`keys` takes a list; for one template, write `key`")),
        iterable => {
            refuse_buried_template(iterable.to_token_stream(), &arguments)?;
            Ok(vec![Key::Iterable(iterable.clone())])
        }
    }
}

fn key(expr: Expr, arguments: &[String]) -> Result<Key> {
    let Some(literal) = values::string(&expr).cloned() else {
        refuse_buried_template(expr.to_token_stream(), arguments)?;
        return Ok(Key::Computed(expr));
    };
    let text = literal.value();
    match template::parse(&text, arguments) {
        Ok(parts) => Ok(Key::Template(Template { literal, parts })),
        Err(mistake) if mistake.at.is_empty() => Err(Error::new(literal.span(), mistake.message)),
        Err(mistake) => {
            let [shown, carets] = template::underline(&text, &mistake.at);
            let message = format!("{}\n{shown}\n{carets}", mistake.message);
            Err(Error::new(literal.span(), message))
        }
    }
}

/// In `vec!["a:<id>"]` or `format!("a:<id>")` nothing fills the placeholder in, and every call
/// would share one name.
fn refuse_buried_template(tokens: TokenStream, arguments: &[String]) -> Result<()> {
    tokens.into_iter().try_for_each(|token| match token {
        TokenTree::Group(group) => refuse_buried_template(group.stream(), arguments),
        TokenTree::Literal(literal) => {
            if let Lit::Str(text) = Lit::new(literal)
                && let Ok(parts) = template::parse(&text.value(), arguments)
                && template::placeholders(&parts).next().is_some()
            {
                let message = "placeholders are not filled in inside an expression; \
                     write the template alone, as `key = \"..\"` or in `keys = [\"..\"]`";
                return Err(Error::new(text.span(), message));
            }
            Ok(())
        }
        _ => Ok(()),
    })
}
