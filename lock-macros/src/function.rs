//! The annotated function: its arguments, its result and where its body is.

use proc_macro2::{Span, TokenStream};
use quote::format_ident;
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{
    AssocType, Attribute, Block, Error, Expr, FnArg, Ident, ItemFn, Local, Pat, PatIdent, PatType,
    Result, ReturnType, Stmt, Type, parse_quote,
};

pub(crate) struct Function {
    item: ItemFn,
    pub arguments: Vec<Argument>,
    /// What awaiting a call gives, if that is written.
    pub output: Option<Type>,
    pub body: Block,
}

pub(crate) struct Argument {
    /// The argument's `#[cfg]` attributes.
    pub conditions: Vec<Attribute>,
    /// The names that the user's pattern binds, or `self`.
    pub bindings: Vec<Ident>,
    /// Set if the signature does not bind those names itself.
    pub whole: Option<Whole>,
}

/// An argument that arrives under a generated name and is taken apart later. Only so can the
/// parts that its pattern leaves unbound (`_`, `..`) move into the body and drop under the lock.
pub(crate) struct Whole {
    pub name: Ident,
    pub pattern: Pat,
    /// `#[async_trait]` has done the renaming, and its body takes the argument apart.
    pub by_async_trait: bool,
}

impl Function {
    pub(crate) fn new(mut item: ItemFn, attribute: &str) -> Result<Self> {
        let is_async = item.sig.asyncness.is_some();
        let Some(mut body) = body_of(&mut item).cloned() else {
            let message = format!(
                "`#[{attribute}]` needs an `async fn`, or a body that is one `async move` block; add `async`"
            );
            return Err(Error::new(item.sig.fn_token.span, message));
        };
        let output = match &item.sig.output {
            ReturnType::Default => None,
            ReturnType::Type(_, output) if is_async => Some((**output).clone()),
            ReturnType::Type(_, future) => Some(output_of(future)),
        };
        let arguments = (item.sig.inputs.iter_mut().enumerate())
            .map(|(position, input)| match input {
                FnArg::Typed(typed) => Argument::new(position, typed, &mut body),
                FnArg::Receiver(receiver) => Argument {
                    conditions: Vec::new(),
                    bindings: vec![Ident::new("self", receiver.self_token.span)],
                    whole: None,
                },
            })
            .collect();
        Ok(Self {
            item,
            arguments,
            output,
            body,
        })
    }

    pub(crate) fn name(&self) -> &Ident {
        &self.item.sig.ident
    }

    pub(crate) fn bindings(&self) -> impl Iterator<Item = &Ident> {
        self.arguments
            .iter()
            .flat_map(|argument| &argument.bindings)
    }

    /// The names that a template may use, in the order of [`Self::bindings`].
    pub(crate) fn names(&self) -> Vec<String> {
        let names = self.bindings().map(|name| name.unraw().to_string());
        names.collect()
    }

    pub(crate) fn renames_an_argument(&self) -> bool {
        let mut wholes = self.arguments.iter().flat_map(|argument| &argument.whole);
        wholes.any(|whole| !whole.by_async_trait)
    }

    pub(crate) fn with_body(mut self, statements: TokenStream) -> ItemFn {
        if let Some(body) = body_of(&mut self.item) {
            body.stmts = vec![Stmt::Expr(Expr::Verbatim(statements), None)];
        }
        self.item
    }
}

impl Argument {
    fn new(position: usize, input: &mut PatType, body: &mut Block) -> Self {
        mention_if_rebound(&input.pat, body);
        let mut whole = renamed_by_async_trait(&input.pat, body);
        let mut pattern = whole.as_ref().map_or(&*input.pat, |w| &w.pattern).clone();
        let survey = Survey::of(&mut pattern);
        if whole.is_none() && survey.leaves_parts && !matches!(*input.ty, Type::Reference(_)) {
            let name = format_ident!("__argument{position}", span = Span::mixed_site());
            *input.pat = match survey.borrows_mutably {
                true => parse_quote!(mut #name),
                false => parse_quote!(#name),
            };
            whole = Some(Whole {
                name,
                pattern,
                by_async_trait: false,
            });
        }
        let conditions = input.attrs.iter().filter(|a| a.path().is_ident("cfg"));
        Self {
            conditions: conditions.cloned().collect(),
            bindings: survey.bindings,
            whole,
        }
    }
}

#[derive(Default)]
struct Survey {
    bindings: Vec<Ident>,
    leaves_parts: bool,
    borrows_mutably: bool,
}

impl Survey {
    fn of(pattern: &mut Pat) -> Self {
        let mut survey = Self::default();
        survey.visit_pat_mut(pattern);
        survey
    }
}

impl VisitMut for Survey {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        match pattern {
            Pat::Ident(binding) => {
                self.bindings.push(binding.ident.clone());
                self.leaves_parts |= binding.by_ref.is_some();
                self.borrows_mutably |= binding.by_ref.is_some() && binding.mutability.is_some();
            }
            Pat::Wild(_) | Pat::Rest(_) => self.leaves_parts = true,
            Pat::Struct(fields) => self.leaves_parts |= fields.rest.is_some(),
            _ => {}
        }
        visit_mut::visit_pat_mut(self, pattern);
    }
}

/// The block to run under the lock. `#[async_trait]` expands before us, and leaves a plain
/// function whose only statement is `Box::pin(async move { .. })`.
pub(crate) fn body_of(item: &mut ItemFn) -> Option<&mut Block> {
    fn async_block(expr: &mut Expr) -> Option<&mut Block> {
        match expr {
            Expr::Async(future) if future.capture.is_some() => Some(&mut future.block),
            Expr::Call(call) if is_box_pin(&call.func) => async_block(call.args.first_mut()?),
            _ => None,
        }
    }
    fn is_box_pin(function: &Expr) -> bool {
        let Expr::Path(function) = function else {
            return false;
        };
        let last_two = function.path.segments.iter().rev().take(2);
        last_two.map(|segment| &segment.ident).eq(["pin", "Box"])
    }
    if item.sig.asyncness.is_some() {
        return Some(&mut item.block);
    }
    match item.block.stmts.as_mut_slice() {
        [Stmt::Expr(only, None)] => async_block(only),
        _ => None,
    }
}

/// The `T` of the first `Output = T` in a future's type; behind an alias it is left to inference.
fn output_of(future: &Type) -> Type {
    struct Find(Option<Type>);
    impl VisitMut for Find {
        fn visit_assoc_type_mut(&mut self, binding: &mut AssocType) {
            if binding.ident == "Output" {
                self.0.get_or_insert_with(|| binding.ty.clone());
            }
        }
    }
    let mut find = Find(None);
    find.visit_type_mut(&mut future.clone());
    find.0.unwrap_or_else(|| parse_quote!(_))
}

/// `#[async_trait]` turns the argument `Path(id)` into `__arg1`, and starts the body with
/// `let Path(id) = { ..; __arg1 };`. A `_` leaves no such statement.
fn renamed_by_async_trait(input: &Pat, body: &mut Block) -> Option<Whole> {
    struct Find<'a>(&'a Ident, Option<Pat>);
    impl Find<'_> {
        fn unpacks<'s>(&self, statement: &'s Stmt) -> Option<&'s Local> {
            if let Stmt::Local(local) = statement
                && let Expr::Block(value) = &*local.init.as_ref()?.expr
                && let Stmt::Expr(Expr::Path(last), None) = value.block.stmts.last()?
            {
                return last.path.is_ident(self.0).then_some(local);
            }
            None
        }
    }
    impl VisitMut for Find<'_> {
        fn visit_block_mut(&mut self, block: &mut Block) {
            let mut statements = block.stmts.iter().enumerate();
            let found = statements.find_map(|(at, s)| Some((at, self.unpacks(s)?.clone())));
            let Some((at, Local { attrs, mut pat, .. })) = found else {
                return visit_mut::visit_block_mut(self, block);
            };
            // A name that only the key uses is not unused.
            for name in Survey::of(&mut pat).bindings {
                let mention = parse_quote!(#(#attrs)* let _ = &#name;);
                block.stmts.insert(at + 1, mention);
            }
            self.1 = Some(pat);
        }
    }
    let Pat::Ident(PatIdent { ident, .. }) = input else {
        return None;
    };
    (ident.to_string().strip_prefix("__arg")?.parse::<usize>()).ok()?;
    let mut find = Find(ident, None);
    find.visit_block_mut(body);
    Some(Whole {
        name: ident.clone(),
        pattern: find.1.unwrap_or_else(|| parse_quote!(_)),
        by_async_trait: true,
    })
}

/// `#[async_trait]` moves a plain argument into the body with `let id = id;`. If only the key uses
/// it, that second `id` would count as unused.
fn mention_if_rebound(input: &Pat, body: &mut Block) {
    let Pat::Ident(PatIdent { ident, .. }) = input else {
        return;
    };
    let rebinding = body.stmts.iter().enumerate().find_map(|(at, statement)| {
        if let Stmt::Local(local) = statement
            && let Pat::Ident(binding) = &local.pat
            && let Expr::Path(value) = &*local.init.as_ref()?.expr
            && binding.ident == *ident
            && value.path.is_ident(ident)
        {
            let (attrs, name) = (&local.attrs, &binding.ident);
            return Some((at, parse_quote!(#(#attrs)* let _ = &#name;)));
        }
        None
    });
    if let Some((at, mention)) = rebinding {
        body.stmts.insert(at + 1, mention);
    }
}
