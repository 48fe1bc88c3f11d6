//! `#[transactional_locked]` on real databases: one suite, run through every driver.

mod case;
mod commit;
mod guard;
mod kinds;
mod mysql;
mod nesting;
mod order;
mod postgres;
mod processes;
mod signatures;
mod silence;
mod spy;

/// Makes a test of each function, for one driver and server.
macro_rules! tests {
    ($pool:ty, $server:ident: $($module:ident { $($test:ident),* $(,)? })*) => {
        $($(
            #[tokio::test]
            async fn $test() {
                let case = crate::case::Case::<$pool>::start(crate::case::Server::$server).await;
                crate::$module::$test(&case).await;
            }
        )*)*
    };
}

macro_rules! every_database {
    ($pool:ty, $server:ident) => {
        tests! { $pool, $server:
            order {
                success_commits_then_releases,
                an_error_rolls_back_then_releases,
                a_panic_rolls_back_then_releases,
                cancellation_at_any_await_keeps_the_order,
                a_runtime_that_shuts_down_commits_nothing,
                waiters_hold_no_connection,
            }
            commit {
                each_result_tells_the_truth_about_its_commit,
                a_transaction_that_the_body_ended_is_no_success,
                the_loss_of_an_enclosing_lock_rolls_back,
                a_stacked_lock_counts_only_until_the_commit,
            }
            guard {
                a_second_holder_sees_the_first_ones_work,
                a_stalled_transaction_keeps_its_name_busy,
                retries_cover_the_guard,
            }
            nesting {
                nested_locks_are_kept_to_the_end,
                an_inner_lease_that_ends_rolls_back,
                a_joined_error_undoes_only_its_own_work,
                a_cancelled_join_dooms_the_transaction,
                nothing_is_stored_after_a_join_that_lost_the_transaction,
                a_joined_call_has_its_own_guard,
                a_second_transaction_is_refused,
                an_unmanaged_transaction_is_refused,
                a_new_name_under_an_old_snapshot_is_refused,
                a_lock_held_around_the_transaction_is_re_entered,
            }
            kinds {
                opposite_orders_do_not_deadlock,
                a_writer_waits_for_readers,
                stripes_are_guarded_one_by_one,
                fair_callers_enter_in_order,
                hold_at_least_outlasts_the_commit,
                limits_are_refused_before_any_work,
                telemetry_sees_one_call,
            }
            processes { no_update_is_lost_while_redis_fails }
        }
    };
}

/// Those with a server, where transactions can overlap and a connection can break.
macro_rules! every_server {
    ($pool:ty, $server:ident) => {
        every_database!($pool, $server);
        tests! { $pool, $server:
            order {
                cancellation_during_begin_leaves_a_clean_connection,
                cancellation_during_a_statement_leaves_a_working_pool,
            }
            commit { a_commit_with_no_reply_is_unknown, a_failed_begin_releases }
            guard { other_names_are_not_held_up, the_level_asked_for_applies }
            silence { every_step_gives_up_and_releases }
            processes { without_the_guard_updates_are_lost }
        }
    };
}

macro_rules! every_postgres {
    ($pool:ty, $server:ident) => {
        every_server!($pool, $server);
        tests! { $pool, $server:
            postgres {
                an_ignored_failure_is_no_success,
                a_refused_commit_is_known_to_have_failed,
                readers_share_their_guard,
                the_guard_adds_no_round_trip,
            }
        }
    };
}

macro_rules! every_mysql {
    ($pool:ty) => {
        every_server!($pool, MariaDb);
        tests! { $pool, MariaDb:
            order { a_stuck_connection_is_killed }
            mysql { a_failure_after_the_commit_changes_nothing }
            silence { a_dropped_statement_fails_the_commit, a_dropped_statement_dooms_a_join }
        }
    };
}

mod sqlx_postgres {
    every_postgres!(sqlx::PgPool, Postgres);
    tests! { sqlx::PgPool, Postgres: postgres { a_strict_default_level_is_guarded_too } }
}

mod sqlx_pgbouncer {
    every_postgres!(sqlx::PgPool, Pgbouncer);
}

mod sqlx_mysql {
    every_mysql!(sqlx::MySqlPool);
    tests! { sqlx::MySqlPool, MariaDb:
        mysql {
            a_begin_that_fails_halfway_leaves_no_transaction,
            a_begin_that_is_answered_too_late_leaves_no_transaction,
            a_connection_that_cannot_be_killed_gives_up_its_guards,
        }
    }
}

mod sqlx_sqlite {
    every_database!(sqlx::SqlitePool, Sqlite);
    tests! { sqlx::SqlitePool, Sqlite: guard { the_busy_timeout_is_left_as_it_was } }
}

/// `AnyPool` only forwards to the drivers above.
macro_rules! through_any {
    ($server:ident) => {
        tests! { sqlx::AnyPool, $server:
            order { success_commits_then_releases, an_error_rolls_back_then_releases }
            commit { a_transaction_that_the_body_ended_is_no_success }
            guard { a_second_holder_sees_the_first_ones_work, a_stalled_transaction_keeps_its_name_busy }
            nesting { a_joined_error_undoes_only_its_own_work, an_unmanaged_transaction_is_refused }
        }
    };
}

mod sqlx_any_postgres {
    through_any!(Postgres);
}

mod sqlx_any_mysql {
    through_any!(MariaDb);
}

mod sqlx_any_sqlite {
    through_any!(Sqlite);
}

mod sea_orm_postgres {
    every_postgres!(sea_orm::DatabaseConnection, Postgres);
}

mod sea_orm_mysql {
    every_mysql!(sea_orm::DatabaseConnection);
}

mod sea_orm_sqlite {
    every_database!(sea_orm::DatabaseConnection, Sqlite);
}
