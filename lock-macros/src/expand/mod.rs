//! The generated code. Every layer has one shape:
//!
//! ```text
//! let request = { names and settings };   // owned, so the arguments are free to move
//! match enter(request).await {
//!     Ok(entered) => run the body,
//!     Err(error) => the fallback, or the converted error,
//! }
//! ```
//!
//! The fallback is an arm beside the body and not a closure, so both can use `&mut self` and
//! await. Paths are absolute and locals hygienic.

mod arguments;
mod names;
mod request;
mod transaction;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, ItemFn, Type, parse_quote};

use crate::function::Function;
use crate::model::{Action, Layer, Lock};
use crate::values::Fallback;

/// Wraps the body in the layers, the first one outermost.
pub(crate) fn function(function: Function, layers: &[Layer]) -> ItemFn {
    let unpack = arguments::unpack_for_body(&function);
    let statements = &function.body.stmts;
    let braces = ours_at(function.body.brace_token.span.join());
    let body = quote_spanned!(braces=> #unpack { #(#statements)* });
    let first_lock = (layers.iter()).position(|layer| matches!(layer.action, Action::Lock(_)));
    let lent = layers
        .iter()
        .find_map(|layer| layer.transaction()?.source());
    let body = (layers.iter().enumerate().rev()).fold(body, |body, (index, layer)| {
        let above_transaction =
            (layers[index + 1..].iter()).any(|below| below.transaction().is_some());
        Expansion::new(
            &function,
            layer,
            lent,
            first_lock == Some(index),
            above_transaction,
        )
        .around(body)
    });
    function.with_body(body)
}

/// A span that shows errors at the user's token, while lints know the code for a macro's.
fn ours_at(token: Span) -> Span {
    Span::call_site().located_at(token)
}

fn local(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
}

/// The parts in which the kinds of layer differ.
struct Steps {
    /// Builds the request; it may borrow the arguments.
    request: TokenStream,
    /// Statements to follow it.
    setup: TokenStream,
    /// Turns `local("request")` into a future of `Result<_, LockError>`.
    enter: TokenStream,
    /// The variant of `LockError` that a plain `fallback` answers.
    refusal: TokenStream,
    /// Gives the function's result, once `local("entered")` is bound.
    run: TokenStream,
}

struct Expansion<'a> {
    function: &'a Function,
    layer: &'a Layer,
    /// The variable that `db` names.
    lent: Option<&'a Ident>,
    /// Whether this layer looks for transactions among the arguments. One lock is enough.
    checks_handed: bool,
    /// Whether a layer below this one has a transaction, whose outcome must then stand.
    above_transaction: bool,
    private: TokenStream,
    /// The function's result, in a form that an expression may name.
    output: Type,
    output_span: Span,
}

impl<'a> Expansion<'a> {
    fn new(
        function: &'a Function,
        layer: &'a Layer,
        lent: Option<&'a Ident>,
        checks_handed: bool,
        above_transaction: bool,
    ) -> Self {
        let krate = &layer.krate;
        let mut output = function.output.clone().unwrap_or_else(|| parse_quote!(()));
        let output_span = ours_at(output.span());
        InferImplTrait.visit_type_mut(&mut output);
        Self {
            function,
            layer,
            lent,
            checks_handed,
            above_transaction,
            private: quote!(#krate::__private),
            output,
            output_span,
        }
    }

    fn around(&self, body: TokenStream) -> TokenStream {
        let Self { private, .. } = self;
        let [request, entered, convert] = ["request", "entered", "convert"].map(local);
        let Steps {
            request: build,
            setup,
            enter,
            refusal,
            run,
        } = match &self.layer.action {
            Action::Lock(lock) => match &lock.transaction {
                Some(transaction) => self.transaction_steps(lock, transaction, body),
                None => Steps {
                    request: self.lock_request(lock),
                    setup: TokenStream::new(),
                    enter: quote!(#private::acquire(#request)),
                    refusal: quote!(Busy),
                    run: self.enclose(lock, body),
                },
            },
            Action::RateLimit(rate) => Steps {
                request: self.rate_request(rate),
                setup: TokenStream::new(),
                enter: quote!(#private::admit(#request)),
                refusal: quote!(RateLimited),
                run: self.typed(body),
            },
        };
        let (output, declare_output) = (local("output"), self.declare_output());
        let borrow = arguments::unpack_by_reference(self.function);
        let map_err = self.layer.map_err.iter();
        let refused = self.refused(refusal);
        quote! {
            #declare_output
            let #request = { #borrow #build };
            #(let #convert = #output.converter(#map_err);)*
            #setup
            match #enter.await {
                ::core::result::Result::Ok(#entered) => { #run }
                #refused
            }
        }
    }

    /// Runs the body under the guard. As an async block, its `return` and `?` cannot skip the release.
    fn enclose(&self, lock: &Lock, body: TokenStream) -> TokenStream {
        let Self { private, .. } = self;
        let guard = local("entered");
        let (share, bind) = share_hold(lock, quote!(#private::share(&#guard)));
        let body = self.owning_block(quote!(#bind #body));
        let output = local("output");
        let enclose = match self.above_transaction {
            true => quote!(enclose_above_transaction),
            false => quote!(enclose),
        };
        let result = self.result_of(quote!(#output.#enclose(#guard, #body)));
        quote!(#share #result)
    }

    /// The function's result, from a future of `Result<that, LockError>`.
    fn result_of(&self, future: TokenStream) -> TokenStream {
        let [result, error] = ["result", "error"].map(local);
        let failure = self.failure();
        quote! {
            match #future.await {
                ::core::result::Result::Ok(#result) => #result,
                ::core::result::Result::Err(#error) => #failure,
            }
        }
    }

    /// An async block that owns every argument and has the function's result type.
    fn owning_block(&self, body: TokenStream) -> TokenStream {
        let capture = arguments::capture(self.function, self.lent);
        let body = self.typed(quote!(#capture #body));
        quote!(async move { #body })
    }

    /// Binds `local("output")`, an empty value that stands for the result type. It is named only
    /// here, so a result that is no `Result` gives one error.
    fn declare_output(&self) -> TokenStream {
        let (output, value) = (&self.output, local("output"));
        let private = respan(self.private.clone(), self.output_span);
        quote_spanned!(self.output_span=> let #value = #private::Output::<#output>::checked();)
    }

    /// Starts with a `return` that never runs. It tells `?` and coercions which type to aim for.
    fn typed(&self, body: TokenStream) -> TokenStream {
        let (output, never) = (local("output"), local("never"));
        quote! {
            if let ::core::option::Option::Some(#never) = #output.none() {
                return #never;
            }
            #body
        }
    }

    /// The match arms for a failure to get in.
    fn refused(&self, refusal: TokenStream) -> TokenStream {
        let (krate, error) = (&self.layer.krate, local("error"));
        let unpack = arguments::unpack_for_fallback(self.function);
        let failure = self.failure();
        let otherwise = quote!(::core::result::Result::Err(#error) => #failure,);
        match &self.layer.fallback {
            None => otherwise,
            Some(Fallback::WhenRefused(value)) => {
                let value = statements(value);
                quote! {
                    ::core::result::Result::Err(#krate::LockError::#refusal { .. }) => { #unpack #value }
                    #otherwise
                }
            }
            Some(Fallback::OnAnyError(pattern, value)) => {
                let value = statements(value);
                quote! {
                    ::core::result::Result::Err(#error) => { #unpack let #pattern = #error; #value }
                }
            }
        }
    }

    /// The function's result for `local("error")`.
    fn failure(&self) -> TokenStream {
        let [output, error, convert] = ["output", "error", "convert"].map(local);
        let private = respan(self.private.clone(), self.output_span);
        let converted = match &self.layer.map_err {
            Some(_) => quote!(#convert(#error)),
            None => quote_spanned!(self.output_span=> #private::FromLockError::convert(#error)),
        };
        quote!(#output.failed(#converted))
    }
}

/// For the option `hold`: a statement to go before the body, and one to go in it.
fn share_hold(lock: &Lock, share: TokenStream) -> (Option<TokenStream>, Option<TokenStream>) {
    let shared = local("hold");
    let statements = |hold| (quote!(let #shared = #share;), quote!(let #hold = &#shared;));
    lock.hold.as_ref().map(statements).unzip()
}

/// An expression without its outer braces, which inside a block would be `unused_braces`.
fn statements(value: &Expr) -> TokenStream {
    match value {
        Expr::Block(value) if value.label.is_none() => {
            let statements = &value.block.stmts;
            quote!(#(#statements)*)
        }
        other => quote!(#other),
    }
}

/// Moves the tokens to where errors about them should show, and keeps what their names mean.
fn respan(tokens: TokenStream, location: Span) -> TokenStream {
    let moved = tokens.into_iter().map(|mut token| {
        token.set_span(token.span().located_at(location));
        token
    });
    moved.collect()
}

struct InferImplTrait;

impl VisitMut for InferImplTrait {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::ImplTrait(_) => *ty = parse_quote!(_),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}
