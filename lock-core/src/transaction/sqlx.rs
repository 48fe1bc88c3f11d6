//! The driver for sqlx.

use super::DriverError;

/// What the database answered, if it did.
pub(super) fn code(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}

impl From<sqlx::Error> for DriverError {
    fn from(error: sqlx::Error) -> Self {
        let code = code(&error);
        Self::new(error, code)
    }
}

macro_rules! driver {
    ($feature:literal, $database:ident, $connection:ident, $dialect:expr) => {
        #[cfg(feature = $feature)]
        const _: () = {
            use sqlx::{AssertSqlSafe, Connection, Row, $connection, $database};

            use super::handed::InTransaction;
            use super::{Database, Dialect, Transaction};

            impl Database for sqlx::Pool<$database> {
                type Transaction = sqlx::Transaction<'static, $database>;

                fn dialect(&self) -> Dialect {
                    $dialect(self)
                }

                async fn begin(&self, sql: String) -> Result<Self::Transaction, DriverError> {
                    Ok(self.begin_with(AssertSqlSafe(sql)).await?)
                }

                async fn commit(tx: Self::Transaction) -> Result<(), DriverError> {
                    Ok(tx.commit().await?)
                }

                async fn rollback(tx: Self::Transaction) -> Result<(), DriverError> {
                    Ok(tx.rollback().await?)
                }

                async fn execute_apart(&self, sql: String) -> Result<(), DriverError> {
                    let mut connection = $connection::connect_with(&self.connect_options()).await?;
                    let statement = sqlx::raw_sql(AssertSqlSafe(sql));
                    sqlx::Executor::execute(&mut connection, statement).await?;
                    Ok(connection.close().await?)
                }
            }

            // Nothing is prepared, which spares the statement cache and suits any pooler.
            impl Transaction for sqlx::Transaction<'_, $database> {
                async fn execute(&mut self, sql: String) -> Result<(), DriverError> {
                    let statements = sqlx::raw_sql(AssertSqlSafe(sql));
                    sqlx::Executor::execute(&mut **self, statements).await?;
                    Ok(())
                }

                async fn query(&mut self, sql: String) -> Result<i64, DriverError> {
                    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut **self);
                    let row = rows.await?.pop().ok_or(sqlx::Error::RowNotFound)?;
                    Ok(row.try_get(0)?)
                }

                /// The connection's address, which a savepoint that the body opens shares.
                fn identity(&self) -> usize {
                    std::ptr::from_ref::<$connection>(self).addr()
                }
            }

            impl InTransaction for $connection {
                fn transaction(&self) -> Option<usize> {
                    let address = std::ptr::from_ref(self).addr();
                    self.is_in_transaction().then_some(address)
                }
            }
        };
    };
}

driver!("sqlx-mysql", MySql, MySqlConnection, |_| Dialect::MySql);
driver!("sqlx-postgres", Postgres, PgConnection, |_| {
    Dialect::Postgres
});
driver!("sqlx-sqlite", Sqlite, SqliteConnection, |_| Dialect::Sqlite);
driver!("sqlx-any", Any, AnyConnection, |pool: &sqlx::AnyPool| {
    match pool.connect_options().database_url.scheme() {
        "mysql" | "mariadb" => Dialect::MySql,
        "sqlite" => Dialect::Sqlite,
        _ => Dialect::Postgres,
    }
});
