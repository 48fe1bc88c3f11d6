//! Name templates such as `"stock:<order.sku>"`. Works on text alone.

use std::ops::Range;

use syn::Expr;
use unicode_width::UnicodeWidthStr;

const MAX_NAME_BYTES: usize = 4096;
/// Bounds how deep `syn` recurses.
const MAX_PLACEHOLDER_BYTES: usize = 200;

#[derive(Debug, PartialEq)]
pub(crate) enum Part {
    Text(String),
    Value(Placeholder),
}

/// `<order.items[].sku>` is the argument `order`, the path `.items` and the element path `.sku`.
#[derive(Debug, PartialEq)]
pub(crate) struct Placeholder {
    /// An index into the arguments given to [`parse`].
    pub argument: usize,
    pub path: String,
    pub element_path: Option<String>,
    pub at: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct Mistake {
    /// Empty if the mistake is the template as a whole.
    pub at: Range<usize>,
    pub message: String,
}

fn mistake<T>(at: Range<usize>, message: impl Into<String>) -> Result<T, Mistake> {
    let message = message.into();
    Err(Mistake { at, message })
}

/// Two lines: the template, and carets under the bytes `at`. A stable compiler cannot point
/// inside a literal.
pub(crate) fn underline(template: &str, at: &Range<usize>) -> [String; 2] {
    let width = |text: &str| format!("{text:?}").width() - 2;
    let indent = " ".repeat(1 + width(&template[..at.start]));
    let carets = "^".repeat(width(&template[at.clone()]).max(1));
    [format!("{template:?}"), indent + &carets]
}

pub(crate) fn placeholders(parts: &[Part]) -> impl Iterator<Item = &Placeholder> {
    parts.iter().filter_map(|part| match part {
        Part::Value(placeholder) => Some(placeholder),
        Part::Text(_) => None,
    })
}

pub(crate) fn parse(template: &str, arguments: &[String]) -> Result<Vec<Part>, Mistake> {
    if template.trim().is_empty() {
        let message = r#"the key is empty; name what it protects, as in "stock:<sku_id>""#;
        return mistake(0..0, message);
    }
    let parser = Parser {
        template,
        arguments,
    };
    let mut parts = Vec::new();
    let mut text_bytes = 0;
    let mut start = 0;
    while let Some(rest) = template.get(start..).filter(|rest| !rest.is_empty()) {
        if rest.starts_with('<') {
            let placeholder = parser.placeholder(start)?;
            parser.check_fits(&placeholder, &parts)?;
            start = placeholder.at.end;
            parts.push(Part::Value(placeholder));
        } else {
            let text = &rest[..rest.find('<').unwrap_or(rest.len())];
            text_bytes += text.len();
            if text_bytes > MAX_NAME_BYTES {
                return mistake(0..0, "the key is over 4 KiB; shorten it");
            }
            parser.check_text(text, start)?;
            start += text.len();
            parts.push(Part::Text(text.to_owned()));
        }
    }
    Ok(parts)
}

struct Parser<'a> {
    template: &'a str,
    arguments: &'a [String],
}

impl Parser<'_> {
    fn argument(&self, name: &str) -> Option<usize> {
        self.arguments.iter().position(|argument| argument == name)
    }

    fn placeholder(&self, start: usize) -> Result<Placeholder, Mistake> {
        let rest = &self.template[start + 1..];
        let length = rest.find(['<', '>']).unwrap_or(rest.len());
        if !rest[length..].starts_with('>') {
            return mistake(start..start + 1, "this `<` is never closed; add a `>`");
        }
        let at = start..start + length + 2;
        let inside = rest[..length].trim();
        let (name, paths) = split_name(inside.strip_prefix("r#").unwrap_or(inside));
        let (path, element_path) = match paths.split_once("[]") {
            Some((path, element_path)) => (path, Some(element_path)),
            None => (paths, None),
        };
        if name.is_empty() || !is_path(path) || !element_path.is_none_or(is_path) {
            let message = "a placeholder is an argument with its fields and methods, as in `<id>`, \
                 `<req.user().id>` or `<items[].sku>`; for more, compute the name: `key = format!(..)`";
            return mistake(at, message);
        }
        let Some(argument) = self.argument(name) else {
            let known = match self.arguments {
                [] => "the function has none".to_owned(),
                names => format!("the arguments are `{}`", names.join("`, `")),
            };
            return mistake(at, format!("`{name}` is not an argument; {known}"));
        };
        Ok(Placeholder {
            argument,
            path: path.to_owned(),
            element_path: element_path.map(str::to_owned),
            at,
        })
    }

    fn check_fits(&self, next: &Placeholder, before: &[Part]) -> Result<(), Mistake> {
        if let Some(Part::Value(previous)) = before.last() {
            let message = "nothing separates these placeholders, so 1 and 23 would share a name \
                 with 12 and 3; put a `:` between them";
            return mistake(previous.at.start..next.at.end, message);
        }
        if next.element_path.is_some()
            && let Some(first) = placeholders(before).find(|other| other.element_path.is_some())
            && (first.argument, &first.path) != (next.argument, &next.path)
        {
            let message = "one template can go through only one collection; \
                 give each its own template in `keys = [..]`";
            return mistake(next.at.clone(), message);
        }
        Ok(())
    }

    /// Refuses text that was surely meant as a placeholder: every call would share one name.
    fn check_text(&self, text: &str, offset: usize) -> Result<(), Mistake> {
        for (index, mark) in text.match_indices(['{', '#', '$', '>']) {
            let (before, after) = (&text[..index], &text[index + 1..]);
            let (meant, at) = match mark {
                "{" => match after.split_once('}') {
                    Some(("", _)) => {
                        let message = "`{}` is not filled in; name an argument, as in `<id>`";
                        return mistake(offset + index..offset + index + 2, message);
                    }
                    Some((inside, _)) => (without_format(inside), index..index + inside.len() + 2),
                    None => continue,
                },
                ">" => {
                    let path = &before[before.trim_end_matches(in_path).len()..];
                    (path, index - path.len()..index + 1)
                }
                _ => {
                    let path = &after[..after.find(|c| !in_path(c)).unwrap_or(after.len())];
                    (path, index..index + 1 + path.len())
                }
            };
            let (name, path) = split_name(meant);
            if self.argument(name).is_some() && is_path(path) {
                let written = &text[at.clone()];
                let mut message = format!(
                    "`{written}` is plain text, the same in every call; write `<{meant}>` to use the argument"
                );
                if mark == "{" {
                    message += &format!(", or `{{<{meant}>}}` to make it the cluster hash tag");
                }
                return mistake(offset + at.start..offset + at.end, message);
            }
        }
        Ok(())
    }
}

/// `id:04` gives `id`.
fn without_format(inside_braces: &str) -> &str {
    (inside_braces.split(':').next().unwrap_or_default()).trim()
}

fn in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn in_path(c: char) -> bool {
    in_name(c) || c == '.'
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !in_name(c)).unwrap_or(text.len()))
}

/// Whether the text is a run of `.field`, `.method(..)` and `[index]`.
fn is_path(text: &str) -> bool {
    fn is_chain(expr: &Expr) -> bool {
        match expr {
            Expr::Field(field) => is_chain(&field.base),
            Expr::MethodCall(call) => is_chain(&call.receiver),
            Expr::Index(index) => is_chain(&index.expr),
            Expr::Path(root) => root.path.is_ident("root"),
            _ => false,
        }
    }
    text.len() <= MAX_PLACEHOLDER_BYTES
        && syn::parse_str(&format!("root {text}")).is_ok_and(|expr| is_chain(&expr))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(template: &str) -> Result<Vec<Part>, Mistake> {
        super::parse(template, &["id", "order", "self"].map(String::from))
    }

    #[test]
    fn text_that_only_resembles_a_placeholder_is_kept() {
        for text in [
            "{shop}:a",
            "a#1",
            "#identity",
            "a->b",
            "{id-cards}",
            "{",
            "库存",
        ] {
            assert_eq!(parse(text).unwrap(), [Part::Text(text.to_owned())]);
        }
    }

    #[test]
    fn a_mistake_is_located() {
        for (template, offender) in [
            ("a:{id}", "{id}"),
            ("a:{id:04}", "{id:04}"),
            ("a:${self.id}", "{self.id}"),
            ("a:#{id}", "{id}"),
            ("a:#order.id:b", "#order.id"),
            ("a:$id", "$id"),
            ("a:id>", "id>"),
            ("a:{}", "{}"),
            ("a:<>", "<>"),
            ("a:<id + 1>", "<id + 1>"),
            ("a:<id:<order>", "<"),
            ("库存:<ids>", "<ids>"),
            ("<order[].a[].b>", "<order[].a[].b>"),
            ("<order.a[]>:<order.b[]>", "<order.b[]>"),
        ] {
            assert_eq!(&template[parse(template).unwrap_err().at], offender);
        }
    }

    #[test]
    fn carets_line_up_under_wide_and_escaped_text() {
        let [text, carets] = underline("库\n<x>", &(4..7));
        assert_eq!(text, r#""库\n<x>""#);
        assert_eq!(carets, "     ^^^");
    }

    #[test]
    fn text_is_limited_to_the_longest_name() {
        assert!(parse(&"a".repeat(4096)).is_ok());
        assert!(parse(&"a".repeat(4097)).is_err());
    }
}
