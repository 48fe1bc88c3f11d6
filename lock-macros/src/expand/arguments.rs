//! Getting the arguments to the options, the fallback and the body.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, Pat};

use crate::function::{Argument, Function, Whole};

/// Makes an `async move` block own every argument, used or not, so that all drop before the
/// release. Captures drop in order of first mention, and a function's arguments in reverse.
///
/// It leaves out `lent`, which a transaction has borrowed for the whole of the body.
pub(super) fn capture(function: &Function, lent: Option<&Ident>) -> TokenStream {
    let mentions = function.arguments.iter().rev().map(|argument| {
        let mut names = match &argument.whole {
            Some(whole) => vec![whole.name.clone()],
            None => argument.bindings.clone(),
        };
        names.retain(|name| Some(name) != lent);
        mention(argument, &names)
    });
    mentions.collect()
}

/// Statements that mark `request` for refusal if an argument is a transaction that no enclosing
/// call manages. The arguments must be unpacked.
pub(super) fn check_handed(
    function: &Function,
    private: &TokenStream,
    request: &Ident,
) -> TokenStream {
    let checks = function.arguments.iter().flat_map(|argument| {
        let conditions = &argument.conditions;
        argument.bindings.iter().map(move |name| {
            quote! {
                #(#conditions)*
                let #request = {
                    use #private::Handed as _;
                    #private::refuse_if_unmanaged(#request, (&&&&&#private::Argument(&#name)).is_unmanaged())
                };
            }
        })
    });
    checks.collect()
}

pub(super) fn unpack_for_body(function: &Function) -> TokenStream {
    unpack(
        function,
        |Whole {
             name,
             pattern,
             by_async_trait,
         }| { (!by_async_trait).then(|| quote!(let #pattern = #name;)) },
    )
}

pub(super) fn unpack_for_fallback(function: &Function) -> TokenStream {
    unpack(function, |Whole { name, pattern, .. }| {
        let pattern = Plain { borrowed: false }.of(pattern);
        Some(quote!(let #pattern = #name;))
    })
}

pub(super) fn unpack_by_reference(function: &Function) -> TokenStream {
    unpack(function, |Whole { name, pattern, .. }| {
        let pattern = Plain { borrowed: true }.of(pattern);
        Some(quote!(let #pattern = &#name;))
    })
}

/// Binds the names of each argument that arrives whole. They are mentioned, since a name that
/// only the key uses is not unused.
fn unpack(function: &Function, bind: impl Fn(&Whole) -> Option<TokenStream>) -> TokenStream {
    let named = (function.arguments.iter()).filter(|argument| !argument.bindings.is_empty());
    let statements = named.filter_map(|argument| {
        let (conditions, binding) = (&argument.conditions, bind(argument.whole.as_ref()?)?);
        let mentions = mention(argument, &argument.bindings);
        Some(quote!(#(#conditions)* #binding #mentions))
    });
    statements.collect()
}

fn mention(argument: &Argument, names: &[Ident]) -> TokenStream {
    let conditions = &argument.conditions;
    let mentions = names
        .iter()
        .rev()
        .map(|name| quote!(#(#conditions)* let _ = &#name;));
    mentions.collect()
}

/// Rewrites a pattern without `mut`; to match a reference to its value, also without `ref` and `&`.
struct Plain {
    borrowed: bool,
}

impl Plain {
    fn of(mut self, pattern: &Pat) -> Pat {
        let mut pattern = pattern.clone();
        self.visit_pat_mut(&mut pattern);
        pattern
    }
}

impl VisitMut for Plain {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        visit_mut::visit_pat_mut(self, pattern);
        match pattern {
            Pat::Ident(binding) => {
                binding.mutability = None;
                binding.by_ref = binding.by_ref.filter(|_| !self.borrowed);
            }
            Pat::Reference(reference) if self.borrowed => *pattern = (*reference.pat).clone(),
            _ => {}
        }
    }
}
