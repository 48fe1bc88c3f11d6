//! The attribute as applications write it, with the drivers' own types and prepared statements.

#![deny(warnings)]

use std::sync::Arc;

use anyhow::Result;
use lock_core::{LockError, distributed_lock, rate_limited, transactional_locked};
use lock_tests::assert_fails;
use sea_orm::{ConnectionTrait, DatabaseConnection, DatabaseTransaction, TransactionTrait};
use sqlx::{Acquire, PgConnection, PgPool, PgTransaction};

use crate::case::{Case, Server, verdict};

async fn level(connection: &mut PgConnection) -> Result<String> {
    let query = sqlx::query_scalar("SELECT current_setting($1)").bind("transaction_isolation");
    Ok(query.fetch_one(connection).await?)
}

struct State<T>(T);

struct Bank {
    pool: PgPool,
    refusals: u32,
}

impl Bank {
    #[transactional_locked(
        key = "bank", db = self.pool, tx = txn, isolation = "REPEATABLE_READ", wait = "0s",
        fallback = { self.refusals += 1; Ok("busy".into()) }
    )]
    async fn audit(&mut self) -> Result<String> {
        self.refusals = 0;
        level(txn).await
    }
}

#[async_trait::async_trait]
trait Ledger {
    async fn begins(&self, id: u32) -> Result<String>;
    async fn joins(&self, tx: &mut PgTransaction<'_>, id: u32) -> Result<String>;
}

#[async_trait::async_trait]
impl Ledger for Bank {
    #[transactional_locked(key = "ledger:<id>", db = &self.pool)]
    async fn begins(&self, id: u32) -> Result<String> {
        self.joins(tx, id + 1).await
    }

    #[transactional_locked(key = "ledger:<id>", db = tx, isolation = "read committed")]
    async fn joins(&self, tx: &mut PgTransaction<'_>, id: u32) -> Result<String> {
        renamed(tx).await
    }
}

#[distributed_lock(key = "above", permits = 2)]
#[transactional_locked(key = "renamed", db = &mut *outer, fallback = level(outer).await)]
#[distributed_lock(key = "below")]
async fn renamed(outer: &mut PgTransaction<'_>) -> Result<String> {
    level(tx).await
}

#[rate_limited(key = "handler", rate = "100/s")]
#[transactional_locked(key = "handler:<id>", db = pool, isolation = "serializable")]
#[tracing::instrument(skip(pool))]
async fn handler(State(pool): State<Arc<PgPool>>, id: u32) -> Result<String> {
    level(tx).await
}

#[transactional_locked(key = "idle", db = pool, map_err = |error| error.to_string())]
async fn idle(pool: PgPool) -> Result<(), String> {
    Ok(())
}

macro_rules! generated {
    ($name:ident) => {
        #[transactional_locked(key = "generated", db = pool)]
        async fn $name(pool: &PgPool) -> Result<String> {
            level(tx).await
        }
    };
}
generated!(from_a_macro);

#[tokio::test]
async fn every_shape_of_function_runs_and_can_be_spawned() {
    let case = Case::<PgPool>::start(Server::Postgres).await;
    let (_default, pool) = (case.client.set_default(), case.db.clone());
    let _taken = case.observer.lock("bank").acquire().await.unwrap();
    let client = case.client.clone();
    let task = tokio::spawn(async move {
        let mut bank = Bank {
            pool: pool.clone(),
            refusals: 0,
        };
        assert_eq!((bank.audit().await?, bank.refusals), ("busy".into(), 1));
        _taken.release().await?;
        assert_eq!(bank.audit().await?, "repeatable read");
        assert_eq!(bank.begins(1).await?, "read committed");
        assert_eq!(
            handler(State(Arc::new(pool.clone())), 1).await?,
            "serializable"
        );
        assert_eq!(from_a_macro(&pool).await?, "read committed");
        let by_builder = client
            .lock("builder")
            .transaction(&pool)
            .run(async |tx, _| {
                let joined = client
                    .lock("joined")
                    .run_joined(tx, async |tx, _| level(tx).await);
                joined.await
            });
        assert_eq!(by_builder.await?, "read committed");
        pool.close().await;
        assert!(idle(pool).await.unwrap_err().contains("could not begin"));
        anyhow::Ok(())
    });
    task.await.unwrap().unwrap();
}

#[transactional_locked(key = "strict", db = tx, isolation = "serializable")]
async fn strict(tx: &mut PgTransaction<'_>) -> Result<()> {
    Ok(())
}

#[tokio::test]
async fn a_joined_call_cannot_raise_the_level() {
    let case = Case::<PgPool>::start(Server::Postgres).await;
    let _default = case.client.set_default();
    let transaction = case.client.lock("strict").transaction(&case.db);
    assert_fails!(
        verdict(transaction.run(async |tx, _| strict(tx).await).await),
        error @ LockError::Misuse { .. } if error.to_string().contains("raise its level")
    );
}

macro_rules! handed {
    ($($name:ident: $type:ty),*) => {$(
        #[distributed_lock(key = "handed")]
        async fn $name(_anything: $type) -> Result<(), LockError> {
            Ok(())
        }
    )*};
}

handed!(
    owned: PgTransaction<'_>,
    borrowed: &mut PgTransaction<'_>,
    optional: Option<&mut PgTransaction<'_>>,
    connection: &mut PgConnection,
    shared: &DatabaseTransaction
);

#[transactional_locked(key = "handed", db = pool)]
async fn beside_a_pool(pool: &PgPool, _other: &mut PgTransaction<'_>) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "handed")]
async fn only_named_so(tx: std::sync::mpsc::Sender<()>) -> Result<()> {
    Ok(tx.send(())?)
}

#[tokio::test]
async fn a_transaction_is_told_by_its_type() -> Result<()> {
    let case = Case::<PgPool>::start(Server::Postgres).await;
    let _default = case.client.set_default();
    let mut by_hand = case.db.begin().await?;
    assert_fails!(borrowed(&mut by_hand).await, LockError::Misuse { .. });
    assert_fails!(optional(Some(&mut by_hand)).await, LockError::Misuse { .. });
    assert_fails!(connection(&mut by_hand).await, LockError::Misuse { .. });
    assert_fails!(
        beside_a_pool(&case.db, &mut by_hand).await,
        LockError::Misuse { .. }
    );
    assert_fails!(owned(by_hand).await, LockError::Misuse { .. });

    optional(None).await?;
    connection(&mut *case.db.acquire().await?).await?;
    let (sender, _receiver) = std::sync::mpsc::channel();
    only_named_so(sender).await?;
    let managed = case
        .client
        .lock("outer")
        .transaction(&case.db)
        .run(async |tx, _| {
            borrowed(tx).await?;
            connection(tx).await?;
            anyhow::Ok(owned(tx.begin().await?).await?)
        });
    managed.await
}

#[transactional_locked(key = "orm", db = db)]
async fn through_sea_orm(db: &DatabaseConnection) -> Result<()> {
    tx.execute_unprepared("SELECT 1").await?;
    Ok(shared(tx).await?)
}

#[tokio::test]
async fn sea_orm_handles_are_checked() -> Result<()> {
    let case = Case::<DatabaseConnection>::start(Server::Sqlite).await;
    let (_default, db) = (case.client.set_default(), case.db.clone());
    tokio::spawn(async move { through_sea_orm(&db).await }).await??;
    assert_fails!(
        shared(&case.db.begin().await?).await,
        LockError::Misuse { .. }
    );
    let disconnected = through_sea_orm(&DatabaseConnection::default()).await;
    assert_fails!(verdict(disconnected), LockError::BeginFailed { .. });
    Ok(())
}
