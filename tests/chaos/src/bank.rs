//! Accounts in PostgreSQL. Each topology has a branch, whose balances must always add up to zero.

use std::ops::Range;

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection, query, query_as, query_scalar};
use tokio::runtime::Runtime;

use crate::checker::Violation;

const ACCOUNTS: i64 = 4;

/// Held while the table is made, since `IF NOT EXISTS` does not guard against a race.
static OPENING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

pub fn accounts(branch: i64) -> Range<i64> {
    branch * ACCOUNTS..(branch + 1) * ACCOUNTS
}

/// How a branch's workers connect, so that their sessions can be told from the others'.
pub fn teller(url: &str, branch: i64) -> PgConnectOptions {
    let options: PgConnectOptions = url.parse().expect("the harness made the URL");
    options.application_name(&format!("branch {branch}"))
}

/// Takes no row lock, so nothing but the library keeps the row as it was read.
pub async fn read(database: &mut PgConnection, account: i64) -> sqlx::Result<(i64, i64)> {
    let select = query_as("SELECT cents, entries FROM accounts WHERE id = $1");
    select.bind(account).fetch_one(database).await
}

pub async fn write(database: &mut PgConnection, account: i64, row: (i64, i64)) -> sqlx::Result<()> {
    let update = query("UPDATE accounts SET cents = $2, entries = $3 WHERE id = $1");
    let update = update.bind(account).bind(row.0).bind(row.1);
    update.execute(database).await.map(drop)
}

/// The conductor's own session.
pub struct Auditor {
    connection: PgConnection,
    runtime: Runtime,
    branch: i64,
}

impl Auditor {
    pub fn open_branch(url: &str, branch: i64) -> Self {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().expect("no runtime");
        let _turn = OPENING.lock();
        let opening = async {
            let options = teller(url, branch).application_name("auditor");
            let mut connection = options.connect().await?;
            let create = "CREATE TABLE IF NOT EXISTS accounts \
                          (id int8 PRIMARY KEY, cents int8, entries int8, branch int8)";
            query(create).execute(&mut connection).await?;
            let insert = query("INSERT INTO accounts SELECT unnest($1), 0, 0, $2");
            let insert = insert.bind(Vec::from_iter(accounts(branch))).bind(branch);
            insert.execute(&mut connection).await?;
            Ok::<_, sqlx::Error>(connection)
        };
        Self {
            connection: runtime.block_on(opening).expect("cannot open the bank"),
            runtime,
            branch,
        }
    }

    /// Returns how many transfers were committed, of which `confirmed` have returned `Ok`.
    pub fn audit(&mut self, confirmed: u64) -> Result<u64, Violation> {
        let select = query_as("SELECT id, cents, entries FROM accounts WHERE branch = $1");
        let rows = select.bind(self.branch).fetch_all(&mut self.connection);
        let rows: Vec<(i64, i64, i64)> = self.runtime.block_on(rows).expect("cannot audit");
        let total: i64 = rows.iter().map(|row| row.1).sum();
        let committed = rows.iter().map(|row| row.2.unsigned_abs()).sum::<u64>() / 2;
        let what = if total != 0 {
            format!("an update was lost: the balances add up to {total}, not 0")
        } else if committed < confirmed {
            format!("{confirmed} transfers returned Ok, but the database has {committed}")
        } else {
            return Ok(committed);
        };
        let show = |(id, cents, entries)| format!("account {id}: {cents} after {entries} entries");
        Err(Violation::new(what, rows.into_iter().map(show)))
    }

    pub fn cut_sessions(&mut self) {
        self.count(
            "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity \
             WHERE application_name = 'branch ' || $1",
        );
    }

    /// How many locks of any kind the workers' sessions have. An open transaction has at least one.
    pub fn locks(&mut self) -> i64 {
        self.count(
            "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) \
             WHERE application_name = 'branch ' || $1",
        )
    }

    fn count(&mut self, sql: &'static str) -> i64 {
        let count = query_scalar(sql).bind(self.branch);
        let count = self.runtime.block_on(count.fetch_one(&mut self.connection));
        count.expect("the database did not answer")
    }
}
