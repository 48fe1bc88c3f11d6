//! Exit codes, and the errors that lead to them.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use lock_core::LockError;

use crate::text;

/// Those from 65 to 77 follow `sysexits.h`, and those from 126 the shell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const DONE: Self = Self(0);
    pub const NO: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const NOT_A_LOCK: Self = Self(65);
    pub const UNAVAILABLE: Self = Self(69);
    pub const SYSTEM: Self = Self(71);
    pub const BUSY: Self = Self(75);
    pub const LOST: Self = Self(76);
    pub const DENIED: Self = Self(77);
    pub const CANNOT_START: Self = Self(126);
    pub const NOT_FOUND: Self = Self(127);

    pub fn done_if(yes: bool) -> Self {
        if yes { Self::DONE } else { Self::NO }
    }

    pub fn by_signal(signal: i32) -> Self {
        Self(128_u8.wrapping_add(signal as u8))
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}

pub struct Failure {
    pub exit: Exit,
    /// Safe for a terminal.
    pub message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        let message = text::visible(&message.to_string());
        Self { exit, message }
    }

    /// A failure that the user has declared a success goes without a word, which keeps cron quiet.
    pub fn tell(&self) {
        if self.exit != Exit::DONE {
            warn(&self.message);
        }
    }
}

/// Unlike `eprintln!`, this does not panic when the terminal has gone.
pub fn warn(message: impl Display) {
    let message = text::visible(&message.to_string());
    let _ = writeln!(io::stderr(), "lockctl: {message}");
}

impl From<LockError> for Failure {
    fn from(error: LockError) -> Self {
        use LockError::*;
        match &error {
            Unavailable { source, .. } => Self::new(
                Exit::UNAVAILABLE,
                format_args!("the store is unavailable: {source}"),
            ),
            Denied { source, .. } => Self::new(
                Exit::DENIED,
                format_args!("access denied, check the credentials and ACL: {source}"),
            ),
            Config { reason, .. } => Self::new(Exit::USAGE, reason),
            ReadOnly { .. } => Self::new(Exit::UNAVAILABLE, error),
            Busy { .. } => Self::new(Exit::BUSY, error),
            Lost { .. } => Self::new(Exit::LOST, error),
            NotALock { .. } => Self::new(Exit::NOT_A_LOCK, error),
            InvalidRequest { .. } | PermitsMismatch { .. } => Self::new(Exit::USAGE, error),
            _ => Self::new(Exit::SYSTEM, error),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(Exit::SYSTEM, error)
    }
}
