//! From a held lock to a transaction that has its guards, and a snapshot no older than they are.

use std::sync::atomic::Ordering::Relaxed;

use super::dialect::{self, Dialect, Isolation};
use super::driver::{Database, DriverError, Transaction};
use super::guards::{Guards, Patience};
use super::session::{Session, WORK_TIMEOUT, within};
use crate::error::LockError;
use crate::hold::Hold;

/// Returns the transaction and its level. After an error, nothing is left open.
pub(super) async fn open<D: Database>(
    session: &Session<D>,
    hold: &Hold,
    isolation: Option<Isolation>,
    patience: &Patience,
) -> Result<(D::Transaction, Isolation), LockError> {
    let (dialect, guards) = (session.db.dialect(), Guards::of(hold));
    let failed = |error: DriverError| error.in_begin(hold);
    let strict_default = &hold.client().keeper.met_strict_default;

    let mut guarded = None;
    if dialect == Dialect::Postgres && (isolation.is_some() || !strict_default.load(Relaxed)) {
        let sql = dialect::begin_guarded(isolation, &guards.ids, guards.shared);
        match session.begin(sql).await {
            Ok(tx) => guarded = Some(tx),
            Err(error) if dialect::declined(&error) => {}
            Err(error) => return Err(failed(error)),
        }
    }
    let has_guards = guarded.is_some();
    let mut tx = match guarded {
        Some(tx) => tx,
        None => session
            .begin(dialect.begin(isolation))
            .await
            .map_err(failed)?,
    };

    let prepared = async {
        if dialect == Dialect::MySql {
            let marked = tx.execute(dialect::mysql_mark(session.tag));
            within(WORK_TIMEOUT, marked).await.map_err(failed)?;
        }
        let default_level = match has_guards {
            true => Isolation::ReadCommitted,
            false => guards.take(dialect, &mut tx, hold, patience).await?,
        };
        let level = isolation.filter(|_| dialect != Dialect::Sqlite);
        let level = level.unwrap_or(default_level);
        if dialect == Dialect::Postgres && level > Isolation::ReadCommitted {
            strict_default.fetch_or(isolation.is_none(), Relaxed);
            let renewed = dialect::renew_snapshot(&mut tx, &guards.ids, guards.shared);
            within(WORK_TIMEOUT, renewed).await.map_err(failed)?;
        }
        Ok(level)
    };
    match prepared.await {
        Ok(level) => Ok((tx, level)),
        Err(error) => {
            session.roll_back(tx, hold.first_name()).await;
            Err(error)
        }
    }
}
