//! The command line.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::connect::Store;
use crate::failure::{Exit, Failure};
use crate::run::{Job, Ward};
use crate::text;

const AFTER_HELP: &str = "\
Examples:
  export REDIS_URL=redis://127.0.0.1:6379
  lockctl list stock:
  lockctl run nightly-report --wait 0s --hold-at-least 5m -- ./report.sh

Exit codes:
  0    done
  1    no: the lock is free, it was not unlocked, or doctor found a failure
  2    wrong arguments or settings
  65   the key holds something that is not a lock
  69   the store is out of reach, or is a read-only replica
  71   an error of this system, such as output that cannot be written
  75   run: the lock is busy, and the command did not start
  76   run: the lock was lost
  77   the store refused the credentials or a command
  126  run: the command cannot be started; 127 if it was not found
Otherwise run exits as its command did, with 128 + N for signal N.";

/// See and fix distributed locks on Redis, and run commands under them
#[derive(Parser)]
#[command(name = "lockctl", version, after_help = AFTER_HELP)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,

    /// Print JSON, one document a line
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,

    #[command(flatten)]
    pub store: Store,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the held locks
    List {
        /// Only names that start with this text; it is not a pattern
        start: Option<String>,
        /// Keep refreshing, until interrupted
        #[arg(short, long)]
        watch: bool,
        /// The pause between refreshes
        #[arg(long, value_name = "DURATION", default_value = "1s", requires = "watch", value_parser = positive_duration)]
        every: Duration,
    },
    /// Show who holds a lock and how many wait; exits with 1 if it is free
    Inspect {
        /// The lock's name, without the prefix
        name: String,
    },
    /// Take a lock from its holders, who are told that it is lost
    ForceUnlock {
        /// The lock's name, without the prefix
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Run a command under a lock, like flock across machines
    ///
    /// The command gets LOCK_NAME and, if the lock is exclusive, its fencing token as LOCK_TOKEN.
    /// Signals and the exit code are passed on. If the lock is lost, the command and all that it
    /// started are stopped, and the exit code is 76.
    Run(Job),
    /// Check that the servers are fit for locks; exits with 1 if one is not
    Doctor,
    /// Stands between `run` and its command
    #[command(hide = true)]
    Supervise(Ward),
}

impl Args {
    pub fn read() -> Result<Self, Failure> {
        let words = Vec::from_iter(std::env::args_os());
        let args = Self::try_parse_from(&words).map_err(|error| refuse(&error, &words))?;
        // Clap would keep only those after the subcommand, which makes another quorum or none.
        let options = words.iter().take_while(|word| *word != "--");
        let urls = options.filter(|word| *word == "--url" || starts_with(word, "--url="));
        if urls.count() != args.store.urls.len() {
            let message = "give every --url on the same side of the subcommand";
            return Err(Failure::new(Exit::USAGE, message));
        }
        Ok(args)
    }
}

fn starts_with(word: &OsString, start: &str) -> bool {
    word.as_encoded_bytes().starts_with(start.as_bytes())
}

/// Clap quotes what it refuses, which may be a misplaced URL with its password.
fn refuse(error: &clap::Error, words: &[OsString]) -> Failure {
    let is_sensitive = |text: &str| text.contains("://") || text.contains('@');
    let mut quoted = error.context().map(|(_, value)| value.to_string());
    let message = match quoted.find(|text| is_sensitive(text) || text::has_hidden(text)) {
        None => error.exit(),
        Some(text) => {
            let place = (words.iter()).position(|word| word.to_string_lossy().contains(&text));
            let place = place.map_or("an argument".into(), |place| format!("argument {place}"));
            let hint = match is_sensitive(&text) {
                true => "a URL goes after --url or in REDIS_URL",
                false => "it has control characters",
            };
            format!("{place} was not understood ({}); {hint}", error.kind())
        }
    };
    Failure::new(Exit::USAGE, message)
}

/// Reads a duration as the attributes do.
pub fn duration(text: &str) -> Result<Duration, String> {
    lock_macros::__duration_parser!();
    parse(text)
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|span| !span.is_zero())
        .ok_or_else(|| "it must be above zero".into())
}
