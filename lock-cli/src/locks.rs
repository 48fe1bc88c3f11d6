//! `list`, `inspect` and `force-unlock`.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use lock_core::{Holder, LockClient, LockInfo};
use serde_json::{Value, json};

use crate::failure::{Exit, Failure};
use crate::{text, view};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const CLIP_LINES: &str = "\x1b[?7l";
const WRAP_LINES: &str = "\x1b[?7h";

/// The locks that could be read, by name, and why some may be missing.
struct Listing {
    locks: Vec<LockInfo>,
    failure: Option<Failure>,
}

impl Listing {
    async fn read(client: &LockClient, start: &str) -> Self {
        let (mut locks, mut failure) = (Vec::new(), None);
        let mut found = client.list(start);
        while let Some(lock) = found.next().await {
            match lock {
                Ok(lock) => locks.push(lock),
                Err(error) => failure = failure.or(Some(Failure::from(error))),
            }
        }
        locks.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        if let Some(failure) = &mut failure {
            failure.message.insert_str(0, "the list is incomplete: ");
        }
        Self { locks, failure }
    }

    fn json(&self) -> String {
        text::json(&json!({
            "locks": Value::from_iter(self.locks.iter().map(view::json)),
            "error": self.failure.as_ref().map(|failure| &failure.message),
        }))
    }

    /// Its status and as many rows as fit in `height` lines.
    fn frame(&self, height: usize) -> String {
        let now = humantime::format_rfc3339_seconds(SystemTime::now());
        let mut frame = match &self.failure {
            None => format!("{now}  {} held\n", self.locks.len()),
            Some(failure) => format!("{now}\n{}\n", failure.message),
        };
        frame += &view::rows(&self.locks[..self.locks.len().min(height)]);
        if frame.lines().count() > height {
            frame = frame.split_inclusive('\n').take(height - 1).collect();
            frame += "(more; give the start of a name to narrow the list)\n";
        }
        frame
    }
}

pub async fn list(client: &LockClient, start: &str, json: bool) -> Result<Exit, Failure> {
    let listing = Listing::read(client, start).await;
    text::print(&match json {
        true => listing.json(),
        false => view::rows(&listing.locks),
    })?;
    listing.failure.map_or(Ok(Exit::DONE), Err)
}

/// Goes on through an outage, since that is when people watch.
pub async fn watch(
    client: &LockClient,
    start: &str,
    every: Duration,
    json: bool,
) -> Result<Exit, Failure> {
    loop {
        let listing = Listing::read(client, start).await;
        let frame = match rustix::termios::tcgetwinsize(io::stdout()) {
            _ if json => listing.json(),
            Ok(screen) if screen.ws_row > 2 => {
                // The last line is the cursor's.
                let frame = listing.frame(usize::from(screen.ws_row) - 1);
                format!("{CLEAR_SCREEN}{CLIP_LINES}{frame}{WRAP_LINES}")
            }
            _ => listing.frame(usize::MAX) + "\n",
        };
        if !text::print(&frame)? {
            return Ok(Exit::DONE);
        }
        tokio::time::sleep(every).await;
    }
}

pub async fn inspect(client: &LockClient, name: &str, json: bool) -> Result<Exit, Failure> {
    let lock = client.inspect(name).await?;
    text::print(&match json {
        true => text::json(&view::json(&lock)),
        false => view::details(&lock),
    })?;
    Ok(Exit::done_if(lock.is_locked()))
}

pub async fn force_unlock(
    client: &LockClient,
    name: &str,
    yes: bool,
    json: bool,
) -> Result<Exit, Failure> {
    let lock = client.inspect(name).await?;
    if lock.is_locked() && !yes {
        confirm(&lock)?;
        // The answer was about the holders that were shown, and a person takes a while.
        let is_new = |holder: &Holder| lock.holders.iter().all(|shown| shown.owner != holder.owner);
        if client.inspect(name).await?.holders.iter().any(is_new) {
            let message = "not unlocked: the lock has a new holder since it was shown";
            return Err(Failure::new(Exit::NO, message));
        }
    }
    let unlocked = lock.is_locked() && client.force_unlock(name).await?;
    let name = text::word(name);
    text::print(&match (json, unlocked) {
        (true, _) => text::json(&json!({ "unlocked": unlocked, "lock": view::json(&lock) })),
        (false, true) if yes => format!("{}unlocked {name}\n", view::details(&lock)),
        (false, true) => format!("unlocked {name}\n"),
        (false, false) => format!("{name} is not held\n"),
    })?;
    Ok(Exit::done_if(unlocked))
}

fn confirm(lock: &LockInfo) -> Result<(), Failure> {
    let question = "Unlock it? Work under it may be cut short. [y/N] ";
    write!(io::stderr(), "{}{question}", view::details(lock))?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        writeln!(io::stderr())?;
        let message = "not unlocked: there was no answer; in a script, pass --yes";
        return Err(Failure::new(Exit::NO, message));
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new(Exit::NO, "not unlocked")),
    }
}
