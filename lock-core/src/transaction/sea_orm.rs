//! The driver for SeaORM.

use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseConnectionType, DatabaseTransaction, DbBackend,
    DbErr, RuntimeErr, Statement, TransactionTrait,
};

use super::{Database, Dialect, DriverError, Transaction};

impl From<DbErr> for DriverError {
    fn from(error: DbErr) -> Self {
        let code = match &error {
            DbErr::Exec(RuntimeErr::SqlxError(cause))
            | DbErr::Query(RuntimeErr::SqlxError(cause)) => super::sqlx::code(cause),
            _ => None,
        };
        Self::new(error, code)
    }
}

impl Database for DatabaseConnection {
    type Transaction = DatabaseTransaction;

    fn dialect(&self) -> Dialect {
        // Asking a disconnected handle for its backend panics. It fails in `begin` instead.
        let is_connected = !matches!(self.inner, DatabaseConnectionType::Disconnected);
        match is_connected.then(|| self.get_database_backend()) {
            Some(DbBackend::MySql) => Dialect::MySql,
            Some(DbBackend::Sqlite) => Dialect::Sqlite,
            // A database that SeaORM adds later refuses the guard's SQL, and so never runs unguarded.
            _ => Dialect::Postgres,
        }
    }

    async fn begin(&self, sql: String) -> Result<DatabaseTransaction, DriverError> {
        let tx = TransactionTrait::begin(self).await?;
        if sql != "BEGIN" {
            tx.execute_unprepared(&format!("ROLLBACK; {sql}")).await?;
        }
        Ok(tx)
    }

    async fn commit(tx: DatabaseTransaction) -> Result<(), DriverError> {
        Ok(tx.commit().await?)
    }

    async fn rollback(tx: DatabaseTransaction) -> Result<(), DriverError> {
        Ok(tx.rollback().await?)
    }

    #[cfg(feature = "sqlx-mysql")]
    async fn execute_apart(&self, sql: String) -> Result<(), DriverError> {
        match self.inner {
            DatabaseConnectionType::SqlxMySqlPoolConnection(_) => {
                self.get_mysql_connection_pool().execute_apart(sql).await
            }
            _ => Ok(self.execute_unprepared(&sql).await.map(drop)?),
        }
    }
}

impl Transaction for DatabaseTransaction {
    async fn execute(&mut self, sql: String) -> Result<(), DriverError> {
        self.execute_unprepared(&sql).await?;
        Ok(())
    }

    async fn query(&mut self, sql: String) -> Result<i64, DriverError> {
        let statement = Statement::from_string(self.get_database_backend(), sql);
        let row = self.query_all_raw(statement).await?.pop();
        let row = row.ok_or_else(|| DriverError::new("the query returned no row", None))?;
        Ok(row.try_get_by_index(0)?)
    }
}
