//! The SQL of each step, for each database. Steps share a round trip wherever they can.

use super::driver::{DriverError, Transaction};

/// The databases that have a guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// PostgreSQL 12 or later. The guards are advisory locks.
    Postgres,
    /// MySQL 5.7.20, MariaDB 10.5.2 or later. The guards are `GET_LOCK`s.
    MySql,
    /// SQLite. `BEGIN IMMEDIATE` guards every name at once.
    Sqlite,
}

/// A transaction's isolation level, from the weakest. SQLite is always serializable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Isolation {
    /// Each statement sees what was committed before it.
    ReadCommitted,
    /// Every statement sees one snapshot.
    RepeatableRead,
    /// The result is that of some serial order.
    Serializable,
}

impl Isolation {
    fn sql(self) -> &'static str {
        match self {
            Self::ReadCommitted => "ISOLATION LEVEL READ COMMITTED",
            Self::RepeatableRead => "ISOLATION LEVEL REPEATABLE READ",
            Self::Serializable => "ISOLATION LEVEL SERIALIZABLE",
        }
    }
}

/// A savepoint that lasts exactly as long as the transaction.
const MARK: &str = "SAVEPOINT lock_core";

const POSTGRES_LEVEL: &str = "current_setting('transaction_isolation')";
/// The variable has another name in MariaDB. Each server reads only its own comment.
const MYSQL_LEVEL: &str = "LOWER(/*!50720 @@transaction_isolation */ /*M! @@tx_isolation */)";
/// The guards must not go while the transaction is open.
pub(super) const MYSQL_UNGUARD: &str = "ROLLBACK; DO RELEASE_ALL_LOCKS()";

/// What one try for some guards came to.
pub(super) struct Attempt {
    /// How many of them, counted from the first, are now held.
    pub(super) taken: usize,
    /// The level of a transaction that asked for none.
    pub(super) default_level: Isolation,
}

impl Dialect {
    /// Opens a transaction that has no guards yet. Nothing may follow the `BEGIN`: if that failed on
    /// MySQL, sqlx would put the connection back in its pool with the transaction open.
    pub(super) fn begin(self, isolation: Option<Isolation>) -> String {
        match (self, isolation.map(Isolation::sql)) {
            (Self::Postgres, Some(level)) => format!("BEGIN {level}"),
            (Self::MySql, Some(level)) => format!("SET TRANSACTION {level}; BEGIN"),
            (_, None) | (Self::Sqlite, _) => "BEGIN".into(),
        }
    }

    /// Takes guards in order, up to the first that is busy. It never waits in the database: such a
    /// wait could not be cancelled, and on PostgreSQL its timeout would abort the transaction.
    ///
    /// On SQLite it starts the transaction again, so there it must come before any work.
    pub(super) async fn try_guards(
        self,
        tx: &mut impl Transaction,
        ids: &[i64],
        shared: bool,
    ) -> Result<Attempt, DriverError> {
        let all = ids.len();
        let (level, integer, cases) = match self {
            Self::Postgres => {
                let cases = until_refused(ids, |id| try_advisory_lock(id, shared));
                (POSTGRES_LEVEL, "int8", cases)
            }
            Self::MySql => {
                let cases = until_refused(ids, |id| format!("GET_LOCK('lock_core:{id}', 0) <=> 1"));
                // A server that lacks the function must say so now, and not after a commit.
                let cases = format!("WHEN FALSE THEN RELEASE_ALL_LOCKS() {cases}");
                (MYSQL_LEVEL, "SIGNED", cases)
            }
            Self::Sqlite => {
                return Ok(Attempt {
                    taken: if try_immediate(tx).await? { all } else { 0 },
                    default_level: Isolation::Serializable,
                });
            }
        };
        // Both answers share one number, and so one round trip.
        let sql = format!(
            "SELECT CAST(3 * CASE {cases}ELSE {all} END + CASE WHEN {level} LIKE 'read%' THEN 0 \
             WHEN {level} LIKE 'repeatable%' THEN 1 ELSE 2 END AS {integer})"
        );
        let answer = tx.query(sql).await?;
        Ok(Attempt {
            taken: usize::try_from(answer / 3).unwrap_or(0).min(all),
            default_level: match answer % 3 {
                0 => Isolation::ReadCommitted,
                1 => Isolation::RepeatableRead,
                _ => Isolation::Serializable,
            },
        })
    }

    /// Commits, unless the transaction is aborted or already over, where a plain `COMMIT` would
    /// report success. What it leaves for the driver to commit is empty.
    pub(super) fn commit(self) -> String {
        match self {
            Self::Postgres => "SELECT 1; COMMIT AND CHAIN".into(),
            // The failure of any further statement would read as that of the commit.
            Self::MySql => format!("RELEASE {MARK}; COMMIT"),
            Self::Sqlite => format!("RELEASE {MARK}; COMMIT; BEGIN"),
        }
    }

    /// Makes sure that some transaction is open. MySQL ends one by itself on a deadlock, and SQLite
    /// on a full disk, after which each statement would commit on its own.
    pub(super) fn reopen(self) -> &'static str {
        match self {
            Self::Postgres | Self::MySql => "ROLLBACK; BEGIN",
            Self::Sqlite => "BEGIN",
        }
    }

    /// Whether this answer to [`commit`](Self::commit) says that there was nothing left to commit.
    pub(super) fn had_ended(self, error: &DriverError) -> bool {
        const SQLITE_ERROR: i32 = 1;
        match self {
            Self::Postgres => matches!(error.code.as_deref(), Some("25P01" | "25P02")),
            Self::MySql => error.code.as_deref() == Some("42000"),
            Self::Sqlite => sqlite_code(error) == Some(SQLITE_ERROR),
        }
    }

    /// Whether this answer to [`commit`](Self::commit) proves that nothing was stored. Others, such
    /// as that of a server that is shutting down or of a pooler that lost its server, can follow a
    /// commit.
    pub(super) fn refuses_commit(self, error: &DriverError) -> bool {
        const SQLITE_CONSTRAINT: i32 = 19;
        const SQLSTATE_CLASSES: [&str; 7] = ["22", "23", "25", "27", "40", "42", "P0"];
        const COMPLETION_UNKNOWN: &str = "40003";
        if self == Self::Sqlite {
            return is_sqlite_busy(error) || sqlite_code(error) == Some(SQLITE_CONSTRAINT);
        }
        error.code.as_deref().is_some_and(|code| {
            code != COMPLETION_UNKNOWN
                && SQLSTATE_CLASSES.iter().any(|class| code.starts_with(class))
        })
    }
}

/// Follows the `BEGIN`. By `tag`, [`mysql_kill`] can find the connection.
pub(super) fn mysql_mark(tag: i64) -> String {
    format!("DO GET_LOCK('lock_core:session:{tag}', 0); {MARK}")
}

/// Ends the connection that still has `tag`. No connection has the id 0.
pub(super) fn mysql_kill(tag: i64) -> String {
    format!("KILL IFNULL(IS_USED_LOCK('lock_core:session:{tag}'), 0)")
}

/// The arms of a `CASE` that gives the index of the first guard that `take` does not get.
fn until_refused(ids: &[i64], take: impl Fn(i64) -> String) -> String {
    let arm = |(index, id): (usize, &i64)| format!("WHEN NOT ({}) THEN {index} ", take(*id));
    ids.iter().enumerate().map(arm).collect()
}

fn shared_suffix(shared: bool) -> &'static str {
    if shared { "_shared" } else { "" }
}

fn try_advisory_lock(id: i64, shared: bool) -> String {
    format!("pg_try_advisory_xact_lock{}({id})", shared_suffix(shared))
}

/// Opens a PostgreSQL transaction with all its guards. Drivers return no rows from a `BEGIN`, so it
/// fails on purpose if a guard is busy, or if no level is asked for and the default keeps a snapshot.
pub(super) fn begin_guarded(isolation: Option<Isolation>, ids: &[i64], shared: bool) -> String {
    let begin = Dialect::Postgres.begin(isolation);
    let level = isolation
        .is_none()
        .then(|| format!("{POSTGRES_LEVEL} LIKE 'read%'"));
    let guards = ids.iter().map(|id| try_advisory_lock(*id, shared));
    let conditions = Vec::from_iter(level.into_iter().chain(guards)).join(" AND ");
    format!(
        "{begin}; SELECT CAST(CASE WHEN {conditions} THEN '0' \
         ELSE 'harmless: lock_core will begin again, step by step' END AS int)"
    )
}

/// Whether [`begin_guarded`] failed on purpose.
pub(super) fn declined(error: &DriverError) -> bool {
    const INVALID_TEXT_REPRESENTATION: &str = "22P02";
    error.code.as_deref() == Some(INVALID_TEXT_REPRESENTATION)
}

/// PostgreSQL took its snapshot for the statement that asked for the guards, so before it had them.
/// Session locks carry them into a new transaction, and `AND CHAIN` keeps a pooler from taking the
/// connection away in between.
pub(super) async fn renew_snapshot(
    tx: &mut impl Transaction,
    ids: &[i64],
    shared: bool,
) -> Result<(), DriverError> {
    let suffix = shared_suffix(shared);
    let each = |verb| {
        format!("SELECT count(pg_advisory_{verb}{suffix}(id)) FROM unnest(ARRAY{ids:?}::int8[]) id")
    };
    let [lock, lock_again, unlock] = ["lock", "xact_lock", "unlock"].map(each);
    let carry = format!("{lock}; COMMIT AND CHAIN; {lock_again}; {unlock}");
    let carried = tx.execute(carry).await;
    if carried.is_err() {
        let _ = tx.execute(format!("ROLLBACK AND CHAIN; {unlock}")).await;
    }
    carried
}

async fn try_immediate(tx: &mut impl Transaction) -> Result<bool, DriverError> {
    let usual = tx.query("PRAGMA busy_timeout".into()).await?;
    let restore = format!("PRAGMA busy_timeout = {usual}");
    let restart = format!("ROLLBACK; PRAGMA busy_timeout = 0; BEGIN IMMEDIATE; {restore}; {MARK}");
    let Err(error) = tx.execute(restart).await else {
        return Ok(true);
    };
    tx.execute(format!("{restore}; BEGIN")).await?;
    if is_sqlite_busy(&error) {
        return Ok(false);
    }
    Err(error)
}

fn is_sqlite_busy(error: &DriverError) -> bool {
    const BUSY: i32 = 5;
    const LOCKED: i32 = 6;
    matches!(sqlite_code(error), Some(BUSY | LOCKED))
}

/// The primary result code, which is the low byte of an extended one.
fn sqlite_code(error: &DriverError) -> Option<i32> {
    Some(error.code.as_ref()?.parse::<i32>().ok()? & 0xff)
}
