//! The steps of a lock with a transaction. The type of `db` decides whether it begins or joins one.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use super::{Expansion, Steps, arguments, local, ours_at, share_hold};
use crate::model::{Lock, Transaction};
use crate::values::Value;

impl Expansion<'_> {
    pub(super) fn transaction_steps(
        &self,
        lock: &Lock,
        transaction: &Transaction,
        body: TokenStream,
    ) -> Steps {
        let (private, krate) = (&self.private, &self.layer.krate);
        let Transaction { db, name, .. } = transaction;
        let [request, source, level, output] = ["request", "source", "level", "output"].map(local);
        let [entered, tx, guard, outcome] = ["entered", "tx", "guard", "outcome"].map(local);

        let isolation = match &transaction.isolation {
            None => quote!(::core::option::Option::None),
            Some(Value::Known(variant)) => {
                let variant = format_ident!("{variant}");
                quote!(::core::option::Option::Some(#krate::Isolation::#variant))
            }
            Some(Value::Computed(level)) => quote!(::core::option::Option::Some(#level)),
        };
        let borrow = arguments::unpack_by_reference(self.function);
        let entrance = quote_spanned!(ours_at(db.span())=> (#db).pool_or_mutable_transaction());

        let (share, bind) = share_hold(lock, quote!(#guard.share()));
        let body = self.owning_block(quote!(#bind let #name = #tx; let _ = &#name; #body));
        let result = self.result_of(quote!(#output.finishing(#entered.finish(#outcome))));
        Steps {
            request: self.lock_request(lock),
            setup: quote! {
                let (#level, #source) = {
                    use #private::Source as _;
                    #borrow
                    (#isolation, #entrance)
                };
            },
            enter: quote!(#source.enter(#request, #level)),
            refusal: quote!(Busy),
            run: quote! {
                let mut #entered = #entered;
                let (#tx, #guard) = #entered.parts();
                #share
                let #outcome = #output.enclose_in_transaction(#guard, #body).await;
                #result
            },
        }
    }
}
