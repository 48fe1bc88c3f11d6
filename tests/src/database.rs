//! One way to reach a database through any driver, so that one suite covers them all.

use lock_core::transaction::{Database, Transaction};
use sqlx::pool::PoolOptions;

/// A pool that a test can open.
pub trait Driver: Database {
    /// A pool of at most `size` connections.
    fn open(url: &str, size: u32) -> impl Future<Output = Self>;
}

impl<DB: sqlx::Database> Driver for sqlx::Pool<DB>
where
    Self: Database,
{
    async fn open(url: &str, size: u32) -> Self {
        sqlx::any::install_default_drivers();
        let options = PoolOptions::new().max_connections(size);
        options.connect(url).await.unwrap()
    }
}

impl Driver for sea_orm::DatabaseConnection {
    async fn open(url: &str, size: u32) -> Self {
        let mut options = sea_orm::ConnectOptions::new(url);
        options.max_connections(size);
        sea_orm::Database::connect(options).await.unwrap()
    }
}

/// A table that starts with one row, a counter at 0.
#[derive(Clone, Debug)]
pub struct Counter(pub String);

impl Counter {
    /// Creates the table.
    pub async fn create<D: Database>(db: &D, table: String) -> Self {
        let mut tx = db.begin("BEGIN".into()).await.unwrap();
        let sql = format!(
            "CREATE TABLE {table} (id BIGINT PRIMARY KEY, n BIGINT); INSERT INTO {table} VALUES (1, 0)"
        );
        tx.execute(sql).await.unwrap();
        D::commit(tx).await.unwrap();
        Self(table)
    }

    /// The count, as `tx` sees it.
    pub async fn read(&self, tx: &mut impl Transaction) -> anyhow::Result<i64> {
        let sql = format!("SELECT n FROM {} WHERE id = 1", self.0);
        Ok(tx.query(sql).await?)
    }

    /// Overwrites the count.
    pub async fn write(&self, tx: &mut impl Transaction, count: i64) -> anyhow::Result<()> {
        let sql = format!("UPDATE {} SET n = {count} WHERE id = 1", self.0);
        Ok(tx.execute(sql).await?)
    }

    /// Reads, adds one and writes, which loses updates unless something keeps callers apart.
    pub async fn add_one(&self, tx: &mut impl Transaction) -> anyhow::Result<i64> {
        let count = self.read(tx).await? + 1;
        self.write(tx, count).await?;
        Ok(count)
    }

    /// The committed count.
    pub async fn stored<D: Database>(&self, db: &D) -> i64 {
        let mut tx = db.begin("BEGIN".into()).await.unwrap();
        let count = self.read(&mut tx).await.unwrap();
        D::rollback(tx).await.unwrap();
        count
    }
}
