//! Runs the stages for all of our attributes on one function.
//!
//! The compiler expands the top attribute first, which would make it the innermost layer. A rate
//! limit written above a lock must be passed before the lock is taken, so the top attribute
//! expands those below it too.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Attribute, Error, ItemFn, Meta, Result, parse_quote};

use crate::function::{self, Function};
use crate::model::{self, Layer};
use crate::options::{Kind, Options};
use crate::{expand, validate, values};

/// Replaces the options of an attribute that is dealt with. The attribute stays, so that its
/// import counts as used.
const EXPANDED: &str = "__expanded";

pub(crate) fn run(kind: Kind, options: TokenStream, tokens: TokenStream) -> TokenStream {
    if options.to_string() == EXPANDED {
        return tokens;
    }
    let original = match syn::parse2::<ItemFn>(tokens.clone()) {
        Ok(item) => item,
        Err(error) => return with_error(no_function(kind, error, &tokens), tokens),
    };
    let mut item = original.clone();
    let mut stack = vec![Options::parse(kind, Span::call_site(), options.clone())];
    stack.extend(item.attrs.iter_mut().filter_map(take_options));

    let expanded = (|| {
        let stack = stack
            .iter()
            .map(|options| options.as_ref().map_err(Error::clone));
        let stack = stack.collect::<Result<Vec<_>>>()?;
        let function = Function::new(item.clone(), kind.attribute())?;
        let layers = layers(&stack, &function)?;
        validate::stack(&stack)?;
        validate::output(&function, kind.attribute())?;
        if function.renames_an_argument() && item.attrs.iter().any(is_instrument) {
            return Ok(instrument_first(original, kind, &layers[0], options));
        }
        Ok(expand::function(function, &layers))
    })();
    expanded
        .map(ToTokens::into_token_stream)
        .unwrap_or_else(|error| {
            stack
                .iter()
                .flatten()
                .for_each(|options| declare_bindings(options, &mut item));
            if kind == Kind::Transaction || item.attrs.iter().any(is_transactional) {
                declare_transaction(stack.iter().flatten(), &error, &mut item);
            }
            with_error(error, item)
        })
}

fn layers(stack: &[&Options], function: &Function) -> Result<Vec<Layer>> {
    let checked = |options: &&Options| {
        let layer = Layer::new(options, function)?;
        validate::layer(&layer, options, function)?;
        Ok(layer)
    };
    stack.iter().map(checked).collect()
}

fn is_named(attribute: &Attribute, name: &str) -> bool {
    (attribute.path().segments.last()).is_some_and(|last| last.ident == name)
}

fn is_instrument(attribute: &Attribute) -> bool {
    is_named(attribute, "instrument")
}

fn is_transactional(attribute: &Attribute) -> bool {
    is_named(attribute, Kind::Transaction.attribute())
}

fn take_options(attribute: &mut Attribute) -> Option<Result<Options>> {
    let kind = (Kind::ALL.iter()).find(|kind| is_named(attribute, kind.attribute()))?;
    let (path, marker) = (attribute.path(), format_ident!("{EXPANDED}"));
    let (span, expanded) = (path.span(), parse_quote!(#path(#marker)));
    let tokens = match std::mem::replace(&mut attribute.meta, expanded) {
        Meta::List(list) => list.tokens,
        _ => TokenStream::new(),
    };
    Some(Options::parse(*kind, span, tokens))
}

/// `#[tracing::instrument]` records arguments by name, so it must see them before we rename any.
fn instrument_first(mut item: ItemFn, kind: Kind, layer: &Layer, options: TokenStream) -> ItemFn {
    let (krate, name) = (&layer.krate, format_ident!("{}", kind.attribute()));
    let (mut attributes, rest): (Vec<_>, _) = item.attrs.into_iter().partition(is_instrument);
    attributes.push(parse_quote!(#[#krate::#name(#options)]));
    attributes.extend(rest);
    item.attrs = attributes;
    item
}

fn no_function(kind: Kind, error: Error, tokens: &TokenStream) -> Error {
    let attribute = kind.attribute();
    let message = if syn::parse2::<syn::TraitItemFn>(tokens.clone()).is_ok() {
        format!("`#[{attribute}]` needs a body; move it to the method's implementations")
    } else if syn::parse2::<syn::Item>(tokens.clone()).is_ok() {
        format!("`#[{attribute}]` goes on an `async fn`")
    } else {
        return error;
    };
    Error::new(Span::call_site(), message)
}

/// The item is emitted beside the error, so that editors and its callers still see it.
fn with_error(error: Error, item: impl ToTokens) -> TokenStream {
    let error = error.into_compile_error();
    quote!(#error #item)
}

/// Declares the names that the options promised to the body, so that one mistake gives one error.
fn declare_bindings(options: &Options, item: &mut ItemFn) {
    if let Ok(Some(hold)) = options.read("hold", values::binding)
        && let Ok(krate) = model::crate_path(options)
        && let Some(body) = function::body_of(item)
    {
        let declaration =
            parse_quote!(let #hold: &#krate::Hold = ::core::option::Option::None.unwrap(););
        body.stmts.insert(0, declaration);
    }
}

/// The transaction's type is not known here. Given an error for its value, the compiler says no
/// more about its uses, and it prints two equal errors once.
fn declare_transaction<'a>(
    mut stack: impl Iterator<Item = &'a Options>,
    error: &Error,
    item: &mut ItemFn,
) {
    let options = stack.find(|options| options.kind == Kind::Transaction);
    let name = options.and_then(|options| model::transaction_name(options).ok());
    let name = name.unwrap_or_else(|| format_ident!("tx"));
    if let Some(body) = function::body_of(item)
        && let Some(error) = error.into_iter().next().map(Error::into_compile_error)
    {
        body.stmts.insert(0, parse_quote!(let #name = #error;));
    }
}
