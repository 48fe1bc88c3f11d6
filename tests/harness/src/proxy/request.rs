//! A request as a test sees it.

use crate::slot_of;

/// A command on its way through the [`Proxy`](crate::Proxy).
#[derive(Clone, Debug)]
pub struct Request {
    /// The command's name in upper case.
    pub command: String,
    /// The arguments after the name.
    pub arguments: Vec<String>,
    /// The connection's number, counted from zero in order of arrival.
    pub connection: usize,
    /// What the connection called itself with `CLIENT SETNAME`, or nothing.
    pub client_name: String,
}

impl Request {
    pub(super) fn new(strings: &[Vec<u8>], connection: usize, client_name: String) -> Self {
        let mut words = strings
            .iter()
            .map(|string| String::from_utf8_lossy(string).into_owned());
        let command = words.next().unwrap_or_default().to_ascii_uppercase();
        Self {
            command,
            arguments: words.collect(),
            connection,
            client_name,
        }
    }

    /// Whether this is `EVAL` or `EVALSHA`.
    pub fn is_script(&self) -> bool {
        self.command.starts_with("EVAL")
    }

    /// Whether this is any kind of `SUBSCRIBE`.
    pub fn is_subscribe(&self) -> bool {
        matches!(&*self.command, "SUBSCRIBE" | "PSUBSCRIBE" | "SSUBSCRIBE")
    }

    /// Whether an argument, other than a script's source or hash, contains `text`.
    pub fn mentions(&self, text: &str) -> bool {
        self.arguments
            .iter()
            .skip(usize::from(self.is_script()))
            .any(|argument| argument.contains(text))
    }

    /// The keys of a script or of a command that takes only keys; none for other commands.
    pub fn keys(&self) -> &[String] {
        match (&*self.command, &self.arguments[..]) {
            ("EXISTS" | "DEL" | "UNLINK" | "MGET" | "TOUCH" | "WATCH", keys) => keys,
            (_, [_, count, rest @ ..]) if self.is_script() => count
                .parse()
                .ok()
                .and_then(|count: usize| rest.get(..count))
                .unwrap_or_default(),
            _ => &[],
        }
    }

    pub(super) fn spans_slots(&self) -> bool {
        let mut slots = self.keys().iter().map(slot_of);
        slots
            .next()
            .is_some_and(|first| slots.any(|slot| slot != first))
    }

    pub(super) fn new_client_name(&self) -> Option<&String> {
        let names = matches!(&*self.command, "CLIENT" | "HELLO");
        let mut words = self
            .arguments
            .iter()
            .skip_while(|word| !word.eq_ignore_ascii_case("SETNAME"));
        names.then(|| words.nth(1))?
    }
}
