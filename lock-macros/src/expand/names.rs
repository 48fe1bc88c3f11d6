//! Rendering keys to owned names.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, LitStr};

use super::{Expansion, local, ours_at, respan};
use crate::keys::{Key, Template};
use crate::template::{self, Part, Placeholder};

impl Expansion<'_> {
    /// An array of `String`s if their number is known. Else a lazy iterator, so that a call with
    /// far too many names is refused before all are rendered.
    pub(super) fn names(&self) -> TokenStream {
        let keys = &self.layer.keys;
        if keys.iter().all(Key::is_one_name) {
            let names = keys.iter().map(|key| self.name(key));
            return quote!([#(#names),*]);
        }
        let element = local("element");
        let each = keys.iter().map(|key| {
            let name = self.name(key);
            match self.elements(key) {
                Some(elements) => quote!(::core::iter::Iterator::map(#elements, |#element| #name)),
                None => quote!(::core::iter::once(#name)),
            }
        });
        each.reduce(|all, next| quote!(::core::iter::Iterator::chain(#all, #next)))
            .unwrap_or_default()
    }

    /// What a key with one name per element goes through.
    fn elements(&self, key: &Key) -> Option<TokenStream> {
        let (collection, span) = match key {
            Key::Computed(_) => return None,
            Key::Template(template) => {
                let collection = self.argument_path(template, template.collection()?);
                (collection, template.literal.span())
            }
            // A variable or field is borrowed, since the body needs it too.
            Key::Iterable(place @ (Expr::Path(_) | Expr::Field(_))) => {
                (quote!(#place), place.span())
            }
            Key::Iterable(iterable) => {
                let at = ours_at(iterable.span());
                return Some(quote_spanned!(at=> ::core::iter::IntoIterator::into_iter(#iterable)));
            }
        };
        Some(quote_spanned!(ours_at(span)=> #collection.iter()))
    }

    /// One name; where there are several, that of `local("element")`.
    fn name(&self, key: &Key) -> TokenStream {
        match key {
            Key::Template(template) => self.render(template),
            Key::Computed(value) => self.text(quote!(#value), value.span()),
            Key::Iterable(values) => {
                let element = local("element");
                self.text(respan(quote!(#element), values.span()), values.span())
            }
        }
    }

    /// The `Display` text of a value, as a `String`.
    pub(super) fn text(&self, value: TokenStream, at: proc_macro2::Span) -> TokenStream {
        let private = respan(self.private.clone(), at);
        quote_spanned!(ours_at(at)=> #private::NameText::text(&(#value)))
    }

    fn render(&self, template: &Template) -> TokenStream {
        let format: String = (template.parts.iter())
            .map(|part| match part {
                Part::Text(text) => text.replace('{', "{{").replace('}', "}}"),
                Part::Value(_) => "{}".to_owned(),
            })
            .collect();
        let values = template::placeholders(&template.parts).map(|at| self.value(template, at));
        quote!(::std::format!(#format #(, #values)*))
    }

    /// A placeholder's value. The trait exists only to say which placeholder lacks `Display`.
    fn value(&self, template: &Template, placeholder: &Placeholder) -> TokenStream {
        let at = template.literal.span();
        let value = match &placeholder.element_path {
            None => self.argument_path(template, placeholder),
            Some(path) => {
                let (element, path) = (local("element"), tokens(template, path));
                respan(quote!(#element #path), at)
            }
        };
        let [shown, carets] = template::underline(&template.literal.value(), &placeholder.at);
        let note = format!("{shown}\n{carets}")
            .replace('{', "{{")
            .replace('}', "}}");
        quote_spanned! {ours_at(at)=> ({
            // In a module, where nothing of the user's can hide `diagnostic`.
            mod __placeholder {
                #[diagnostic::on_unimplemented(
                    message = "`{Self}` cannot be part of a name, because it has no `Display`",
                    label = "implement `Display` for it, or use one of its fields or methods",
                    note = #note
                )]
                pub(super) trait Placeholder {
                    fn shown<'a>(self: &'a &Self) -> &'a dyn ::core::fmt::Display;
                }
                #[diagnostic::do_not_recommend]
                impl<T: ::core::fmt::Display + ?::core::marker::Sized> Placeholder for T {
                    fn shown<'a>(self: &'a &Self) -> &'a dyn ::core::fmt::Display {
                        self
                    }
                }
            }
            __placeholder::Placeholder::shown
        })(&&#value)}
    }

    /// The signature's own token is used, so that the name resolves inside `macro_rules!` too.
    fn argument_path(&self, template: &Template, placeholder: &Placeholder) -> TokenStream {
        let argument = self.function.bindings().nth(placeholder.argument);
        let argument = respan(quote!(#argument), template.literal.span());
        let path = tokens(template, &placeholder.path);
        quote!(#argument #path)
    }
}

fn tokens(template: &Template, path: &str) -> TokenStream {
    let parsed = LitStr::new(path, template.literal.span()).parse();
    parsed.unwrap_or_else(syn::Error::into_compile_error)
}
