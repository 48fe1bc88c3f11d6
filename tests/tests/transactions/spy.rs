//! A driver made with the public traits. It wraps another, and notes each step that it carries.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use lock_core::LockClient;
use lock_core::transaction::{Database, Dialect, DriverError, Transaction};
use lock_tests::database::Driver;

use crate::case::{Case, NAME};

type Hook = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

#[derive(Clone)]
pub struct Spy<D> {
    db: D,
    notes: Notes,
}

#[derive(Clone)]
struct Notes {
    observer: LockClient,
    steps: Arc<Mutex<Vec<String>>>,
    requests: Arc<Mutex<Vec<String>>>,
    before_commit: Option<Hook>,
    failing: Option<&'static str>,
}

impl Notes {
    async fn step(&self, step: &str) {
        let is_locked = self.observer.inspect(NAME).await.unwrap().is_locked();
        let suffix = if is_locked { "" } else { " with no lock" };
        self.steps.lock().unwrap().push(format!("{step}{suffix}"));
    }

    /// Notes `sql`, and returns what to send for it.
    fn request(&self, sql: String) -> String {
        self.requests.lock().unwrap().push(sql.clone());
        let statements = sql.split(';').map(|statement| match self.failing {
            Some(text) if statement.contains(text) => "SELECT no_such_function()",
            _ => statement,
        });
        Vec::from_iter(statements).join(";")
    }
}

impl<D: Driver> Spy<D> {
    pub fn on(case: &Case<D>, db: &D) -> Self {
        let notes = Notes {
            observer: case.observer.clone(),
            steps: Arc::default(),
            requests: Arc::default(),
            before_commit: None,
            failing: None,
        };
        let db = db.clone();
        Self { db, notes }
    }

    /// Delays each commit, after the library has sent it, until `hook` is done.
    pub fn before_commit<F: Future<Output = ()> + Send + 'static>(
        mut self,
        hook: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        self.notes.before_commit = Some(Arc::new(move || Box::pin(hook())));
        self
    }

    /// Makes the database refuse each statement that contains `text`, when it gets to it.
    pub fn failing(mut self, text: &'static str) -> Self {
        self.notes.failing = Some(text);
        self
    }

    /// The steps since the last look. Any at which Redis showed no holder say so.
    pub fn steps(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.steps.lock().unwrap())
    }

    /// The SQL of each round trip since the last look.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.requests.lock().unwrap())
    }
}

pub struct Spied<X> {
    tx: X,
    notes: Notes,
}

impl<D: Database> Database for Spy<D> {
    type Transaction = Spied<D::Transaction>;

    fn dialect(&self) -> Dialect {
        self.db.dialect()
    }

    async fn begin(&self, sql: String) -> Result<Self::Transaction, DriverError> {
        let notes = self.notes.clone();
        notes.step("begin").await;
        let tx = self.db.begin(notes.request(sql)).await?;
        Ok(Spied { tx, notes })
    }

    async fn commit(spied: Self::Transaction) -> Result<(), DriverError> {
        D::commit(spied.tx).await
    }

    async fn execute_apart(&self, sql: String) -> Result<(), DriverError> {
        self.db.execute_apart(self.notes.request(sql)).await
    }

    async fn rollback(spied: Self::Transaction) -> Result<(), DriverError> {
        let outcome = D::rollback(spied.tx).await;
        spied.notes.step("rolled back").await;
        outcome
    }
}

impl<X: Transaction> Transaction for Spied<X> {
    async fn execute(&mut self, sql: String) -> Result<(), DriverError> {
        // PostgreSQL also commits to renew its snapshot, in between advisory locks.
        let commits = sql.contains("COMMIT") && !sql.contains("advisory");
        let writes = sql.starts_with("UPDATE");
        let sql = self.notes.request(sql);
        if commits && let Some(hook) = &self.notes.before_commit {
            hook().await;
        }
        self.tx.execute(sql).await?;
        if commits || writes {
            self.notes
                .step(if commits { "committed" } else { "body" })
                .await;
        }
        Ok(())
    }

    async fn query(&mut self, sql: String) -> Result<i64, DriverError> {
        self.tx.query(self.notes.request(sql)).await
    }
}
