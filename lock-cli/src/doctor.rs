//! `doctor`: a verdict, and a fix, on each fact that a server reports.

use std::fmt::Write;
use std::time::Duration;

use lock_core::{ClientBuilder, ServerReport, Topology};
use serde_json::{Value, json};

use crate::failure::{Exit, Failure};
use crate::text;

const OLDEST_VERSION: (u32, u32) = (6, 2);
const SLOW_ROUND_TRIP: Duration = Duration::from_millis(20);

/// The commands that locks work without, and what is then missed.
const OPTIONAL_COMMANDS: [(&str, &str); 6] = [
    ("PUBLISH", "waiters elsewhere wake up to 1 s late"),
    ("SUBSCRIBE", "waiters here wake up to 1 s late"),
    ("PING", "the wake-up connection cannot be checked"),
    ("INFO", "the state of the server cannot be read"),
    ("WAIT", "replicas cannot acknowledge a grant"),
    ("SCAN", "locks cannot be listed"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Ok,
    Unknown,
    Warn,
    Fail,
}

struct Finding {
    verdict: Verdict,
    found: String,
    fix: Option<String>,
}

/// A server's address, if it answered, and its findings by the name of their check.
struct Examined(Option<String>, Vec<(&'static str, Finding)>);

pub async fn examine(client: ClientBuilder, quorum: bool, json: bool) -> Result<Exit, Failure> {
    let (reports, unreached) = match client.connect().await {
        Ok(client) => (client.server_reports().await, None),
        Err(error) => (vec![Err(error.clone())], Some(Failure::from(error).exit)),
    };
    let servers = Vec::from_iter(reports.into_iter().map(|report| match report {
        Ok(report) => Examined(Some(report.address.clone()), checks(&report, quorum)),
        Err(error) => Examined(None, vec![("connection", connection(error.into()))]),
    }));
    let mut findings = servers.iter().flat_map(|server| &server.1);
    let fit = findings.all(|(_, finding)| finding.verdict != Verdict::Fail);
    text::print(&match json {
        true => {
            let servers = Value::from_iter(servers.iter().map(Examined::json));
            text::json(&json!({ "fit": fit, "servers": servers }))
        }
        false => Vec::from_iter(servers.iter().map(Examined::text)).join("\n"),
    })?;
    Ok(unreached.unwrap_or(Exit::done_if(fit)))
}

fn checks(report: &ServerReport, quorum: bool) -> Vec<(&'static str, Finding)> {
    vec![
        ("version", version(report)),
        ("topology", topology(report, quorum)),
        ("round trip", round_trip(report)),
        ("eviction", eviction(report)),
        ("persistence", persistence(report, quorum)),
        ("replicas", replicas(report, quorum)),
        ("rights", rights(report)),
    ]
}

fn connection(failure: Failure) -> Finding {
    let fix = match failure.exit {
        Exit::DENIED => "correct the URL's user and password, and allow that user +eval +evalsha",
        Exit::UNAVAILABLE => {
            "check that the server runs, its address, firewalls and the TLS options"
        }
        _ => "correct the URL or the options",
    };
    Verdict::Fail.fix(failure.message, fix)
}

fn version(report: &ServerReport) -> Finding {
    let Some(version) = &report.version else {
        return unknown("make sure that it is Redis 6.2 or later, or Valkey");
    };
    let mut numbers = version.split([' ', '.']).skip(1).flat_map(str::parse);
    match numbers.next().zip(numbers.next()) {
        Some(number) if number >= OLDEST_VERSION => ok(version),
        _ => Verdict::Warn.fix(version, "upgrade to Redis 6.2 or later, or Valkey"),
    }
}

fn topology(report: &ServerReport, quorum: bool) -> Finding {
    if report.is_replica == Some(true) {
        return Verdict::Fail.fix(
            "a replica, which cannot grant locks",
            "connect to the primary, or to its sentinels with redis+sentinel://",
        );
    }
    ok(match report.topology {
        _ if quorum => "a member of a Redlock quorum",
        Topology::Sentinel => "a primary under Sentinel",
        Topology::Cluster => "a primary of a cluster",
        Topology::SlottedEndpoint => "an endpoint that enforces cluster slots",
        _ => "a single primary",
    })
}

fn round_trip(report: &ServerReport) -> Finding {
    let found = format!("{:.2} ms", report.round_trip.as_secs_f64() * 1000.0);
    match report.round_trip < SLOW_ROUND_TRIP {
        true => ok(found),
        false => Verdict::Warn.fix(
            found + ", paid twice by an uncontended lock",
            "run nearer to the server, or look for slow commands with SLOWLOG GET",
        ),
    }
}

fn eviction(report: &ServerReport) -> Finding {
    let Some(policy) = &report.eviction_policy else {
        return unknown("make sure that maxmemory-policy is noeviction");
    };
    match report.can_evict() {
        Some(true) => Verdict::Fail.fix(
            format!("{policy}, which drops held locks when memory is full"),
            "CONFIG SET maxmemory-policy noeviction, or give locks a server of their own",
        ),
        _ if policy == "noeviction" => ok(policy),
        _ => ok(format!("{policy}, harmless while there is no maxmemory")),
    }
}

fn persistence(report: &ServerReport, quorum: bool) -> Finding {
    let found = match (report.append_only, report.snapshots) {
        (Some(true), _) => return ok("append-only file"),
        (None, _) => return unknown("make sure that appendonly is yes"),
        (Some(false), Some(true)) => "snapshots only",
        (Some(false), _) => "no append-only file",
    };
    let fix = "set appendonly yes, with appendfsync always to forget none";
    Verdict::Warn.fix(
        format!("{found}, so a restart forgets held locks"),
        match quorum {
            true => format!("{fix}; or keep a stopped member down for the longest lease"),
            false => fix.into(),
        },
    )
}

fn replicas(report: &ServerReport, quorum: bool) -> Finding {
    match report.replicas {
        None => unknown("allow this user +info to see them"),
        Some(0) if quorum => ok("none, and a quorum needs none"),
        Some(0) => Verdict::Warn.fix(
            "none online, so its locks are unavailable while it is down",
            match report.topology {
                Topology::Single => "add a replica under Sentinel, or use a Redlock quorum",
                _ => "add a replica, or bring back the one that is down",
            },
        ),
        Some(count) => ok(format!("{count} online")),
    }
}

fn rights(report: &ServerReport) -> Finding {
    let Some(denied) = &report.denied else {
        return unknown("allow this user +multi, with which rights are checked");
    };
    if denied.is_empty() {
        return ok("every command that locks use is allowed");
    }
    let missed = denied.iter().map(|command| {
        let optional = OPTIONAL_COMMANDS.iter().find(|(name, _)| name == command);
        optional.map(|(_, missed)| *missed)
    });
    let (verdict, effect) = match missed.collect::<Option<Vec<_>>>() {
        Some(missed) => (Verdict::Warn, missed.join("; ")),
        None => (Verdict::Fail, "locks cannot work".into()),
    };
    let grants = denied.join(" +").to_lowercase();
    verdict.fix(
        format!("{} denied: {effect}", denied.join(", ")),
        format!("ACL SETUSER <user> +{grants} ~<prefix>* &<prefix>*"),
    )
}

fn ok(found: impl Into<String>) -> Finding {
    Finding {
        verdict: Verdict::Ok,
        found: found.into(),
        fix: None,
    }
}

fn unknown(fix: &str) -> Finding {
    Verdict::Unknown.fix("the server does not say", fix)
}

impl Verdict {
    fn fix(self, found: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding {
            verdict: self,
            found: found.into(),
            fix: Some(fix.into()),
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Unknown => "unknown",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

impl Examined {
    fn text(&self) -> String {
        let address = self.0.as_deref().unwrap_or("not reached");
        let mut cells = format!("{}\n", text::visible(address));
        for (check, finding) in &self.1 {
            let (verdict, found) = (finding.verdict.word(), text::visible(&finding.found));
            let _ = writeln!(cells, "  {verdict}\t{check}\t{found}");
            if let Some(fix) = &finding.fix {
                let _ = writeln!(cells, "\t\tfix: {fix}");
            }
        }
        text::table(&cells)
    }

    fn json(&self) -> Value {
        let checks = self.1.iter().map(|(check, finding)| {
            json!({
                "check": check,
                "verdict": finding.verdict.word(),
                "found": finding.found,
                "fix": finding.fix,
            })
        });
        json!({ "address": self.0, "checks": Value::from_iter(checks) })
    }
}
