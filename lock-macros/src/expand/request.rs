//! Options as calls of the public builder.

use std::time::Duration;

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::{Expansion, arguments, local, ours_at};
use crate::keys::Key;
use crate::model::{Lock, Wait};
use crate::values::Value;

impl Expansion<'_> {
    /// Statements that end in a `LockRequest`.
    pub(super) fn lock_request(&self, lock: &Lock) -> TokenStream {
        let Self { private, layer, .. } = self;
        let variant = |kind: TokenStream, name: Option<&str>| {
            let (krate, name) = (&layer.krate, format_ident!("{}", name?));
            Some(quote!(#krate::#kind::#name))
        };
        let wait = layer.wait.as_ref().map(|wait| match wait {
            Wait::For(wait) => call("wait", Some(wait.tokens())),
            Wait::Forever => quote!(.wait_forever()),
        });
        let stripe_by = (lock.stripe_by.as_ref()).map(|by| self.text(quote!(#by), by.span()));
        let backoff = lock.backoff.as_ref().map(|backoff| {
            let range = backoff.or_expression(|(first, longest)| {
                let (first, longest) = (first.tokens(), longest.tokens());
                quote!(#first..#longest)
            });
            // A `Range` is not `Copy`, and may be a field or an argument.
            quote!(::core::clone::Clone::clone(&(#range)))
        });
        let settings = [
            ("lease", lock.lease.as_ref().map(Value::tokens)),
            (
                "hold_at_least",
                lock.hold_at_least.as_ref().map(Value::tokens),
            ),
            ("mode", variant(quote!(Mode), lock.mode)),
            ("fair", lock.fair.then(TokenStream::new)),
            ("permits", lock.permits.as_ref().map(Value::tokens)),
            ("stripes", lock.stripes.as_ref().map(Value::tokens)),
            ("stripe_by", stripe_by),
            ("retries", lock.retries.as_ref().map(Value::tokens)),
            ("backoff", backoff),
            ("max_waiters", lock.max_waiters.as_ref().map(Value::tokens)),
            ("on_lost", variant(quote!(OnLost), lock.on_lost)),
        ]
        .map(|(method, argument)| call(method, argument));

        let site = self.site();
        let (request, names, client) = (local("request"), self.names(), self.client());
        let handed =
            (self.checks_handed).then(|| arguments::check_handed(self.function, private, &request));
        // Two statements, so that no temporary of a name lives over an `.await` in a setting.
        quote! {
            let #request = #private::request(#client, #names, #site);
            #handed
            #request #wait #(#settings)*
        }
    }

    /// A `&'static __private::Site`.
    fn site(&self) -> TokenStream {
        let Self { private, layer, .. } = self;
        let sources: Vec<_> = layer.keys.iter().map(Key::source).collect();
        let template = sources.join(", ");
        let function = format!("::{}", self.function.name().unraw());
        quote! {
            &#private::Site {
                template: #template,
                function: ::core::concat!(::core::module_path!(), #function),
            }
        }
    }

    /// Statements that end in a `__private::Admission`.
    pub(super) fn rate_request(&self, rate: &Value<(u32, Duration)>) -> TokenStream {
        let Self { private, .. } = self;
        let rate = rate.or_expression(|(count, period)| {
            let period = period.tokens();
            quote!((#count, #period))
        });
        let wait = match &self.layer.wait {
            None => quote!(::core::time::Duration::ZERO),
            Some(Wait::For(wait)) => wait.tokens(),
            Some(Wait::Forever) => quote!(::core::time::Duration::MAX),
        };
        let (name, render, client) = (local("name"), self.names(), self.client());
        let site = self.site();
        quote! {
            let [#name] = #render;
            #private::Admission { client: #client, name: #name, rate: #rate, wait: #wait, site: #site }
        }
    }

    fn client(&self) -> TokenStream {
        let krate = &self.layer.krate;
        let Some(client) = &self.layer.client else {
            return quote!(::core::option::Option::None);
        };
        // Deref coercion accepts a reference or an `Arc` as well.
        let borrowed = quote_spanned!(ours_at(client.span())=> &(#client));
        quote!(::core::option::Option::Some(<#krate::LockClient as ::core::clone::Clone>::clone(#borrowed)))
    }
}

fn call(method: &str, argument: Option<TokenStream>) -> TokenStream {
    let method = format_ident!("{method}");
    argument.map_or_else(TokenStream::new, |argument| quote!(.#method(#argument)))
}

trait Constant {
    fn tokens(&self) -> TokenStream;
}

impl Constant for Duration {
    fn tokens(&self) -> TokenStream {
        let (seconds, nanos) = (self.as_secs(), self.subsec_nanos());
        quote!(::core::time::Duration::new(#seconds, #nanos))
    }
}

impl Constant for u32 {
    fn tokens(&self) -> TokenStream {
        let count = Literal::u32_unsuffixed(*self);
        quote!(#count)
    }
}

impl<T: Constant> Constant for Value<T> {
    fn tokens(&self) -> TokenStream {
        self.or_expression(T::tokens)
    }
}

impl<T> Value<T> {
    fn or_expression(&self, known: impl FnOnce(&T) -> TokenStream) -> TokenStream {
        match self {
            Self::Known(value) => known(value),
            Self::Computed(expr) => quote!(#expr),
        }
    }
}
