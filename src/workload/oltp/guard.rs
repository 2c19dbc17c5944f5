//! Keeps the user's statements from changing an existing PostgreSQL's own tables, unless they name them in full.
//!
//! `public` is on the search path for its functions and types, so two things protect its tables. A schema ahead of
//! it holds an index under the name of each table that could be written, and the server, which finds that first,
//! refuses to use it as a table. And before anything is committed, the server is asked what it has locked for writing.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::script::{Draws, Script};
use super::session;
use super::sql::{self, Routine, brief};
use crate::database::{Argument, Connection, Dialect, Refusal};

const IS_ORDINARY: &str = "nspname !~ '^pg_' AND nspname <> 'information_schema'";
/// A body in standard SQL is kept parsed, and not as its text.
const BODY: &str = "CASE prosrc WHEN '' THEN pg_get_functiondef(pg_proc.oid) ELSE prosrc END";
/// The errors for a statement that cannot run in a transaction, and for a procedure that cannot commit in one.
const NEEDS_NO_TRANSACTION: [&str; 2] = ["error 25001", "error 2D000"];
/// The errors for a relation of the wrong kind, and for one that does not exist.
const NOT_A_TABLE: [&str; 2] = ["error 42809", "error 42P01"];
/// No more names than this are hidden all at once, because dropping the index for each takes one of the locks that
/// all of the server's clients share.
const MOST_HIDDEN: usize = 1000;

/// The schema and the name of a table, view, index or sequence.
type Relation = (String, String);

pub struct Guard {
    schema: String,
    /// The relations that the server's own search path finds, in its order.
    relations: Vec<Relation>,
    /// The routines outside abperf's schema.
    routines: Vec<Routine>,
}

fn relations(connection: &mut dyn Connection, query: &str) -> Result<Vec<Relation>> {
    let rows = connection.query(query)?.into_iter();
    Ok(rows.filter_map(|row| <[String; 2]>::try_from(row).ok()).map(Into::into).collect())
}

fn has_code(error: &anyhow::Error, codes: &[&str]) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| codes.iter().any(|code| refusal.message.starts_with(code)))
}

impl Guard {
    /// `admin` must still have the server's own search path.
    pub fn new(admin: &mut dyn Connection, schema: &str) -> Result<Self> {
        let on_path = "SELECT nspname, relname FROM pg_class JOIN pg_namespace AS place ON place.oid = relnamespace \
            WHERE nspname = ANY (current_schemas(false)) ORDER BY array_position(current_schemas(false), nspname)";
        let relations = relations(admin, on_path)?;
        // With no path, the server prints in full the names in a parsed body.
        let rows = admin.query(&format!(
            "SET search_path = ''; SELECT nspname, proname, {BODY}, proconfig FROM pg_proc \
             JOIN pg_namespace AS place ON place.oid = pronamespace JOIN pg_language AS lang ON lang.oid = prolang \
             WHERE {IS_ORDINARY} AND nspname !~ '^abperf_' AND lanname NOT IN ('c', 'internal'); RESET search_path"
        ))?;
        let routines = rows.into_iter().filter_map(|row| <[String; 4]>::try_from(row).ok());
        let routines = routines.map(|[schema, name, body, settings]| Routine { schema, name, body, settings });
        Ok(Self { schema: schema.into(), relations, routines: routines.collect() })
    }

    /// Guards the connection `user`, whose locks are read through `admin`. No table is hidden at first.
    pub fn watch<'a>(
        &'a self,
        admin: &'a mut dyn Connection,
        user: &'a mut dyn Connection,
    ) -> Result<GuardedConnection<'a>> {
        let hiding = session::hiding(&self.schema);
        admin.query(&format!(
            "DROP SCHEMA IF EXISTS {hiding} CASCADE; CREATE SCHEMA {hiding}; CREATE TABLE {hiding}.{hiding} (id int)"
        ))?;
        let backend = user.value("SELECT pg_backend_pid()")?.context("the server names no process")?;
        Ok(GuardedConnection { guard: self, admin, user, backend })
    }

    /// Says what to do, if the server found no table because its name was hidden or off the path.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let said = format!("{error:#}");
        let Some(at) = NOT_A_TABLE.iter().find_map(|code| said.find(code)) else { return error };
        let (place, complaint) = said.split_at(at);
        match self.relations.iter().find(|(_, name)| complaint.contains(&format!("\"{name}\""))) {
            Some((schema, name)) => anyhow!(
                "{place}relation \"{name}\" does not exist in abperf's schema, and a statement or routine that writes \
                 may not find another by its bare name; write {schema}.{name} if you mean that one"
            ),
            None => error,
        }
    }
}

pub struct GuardedConnection<'a> {
    guard: &'a Guard,
    admin: &'a mut dyn Connection,
    user: &'a mut dyn Connection,
    /// The server's process for `user`.
    backend: String,
}

impl GuardedConnection<'_> {
    /// The bodies of the routines in abperf's schema.
    fn own_routines(&mut self) -> Result<String> {
        let query = format!("SELECT {BODY} FROM pg_proc WHERE pronamespace = '{}'::regnamespace", self.guard.schema);
        Ok(self.user.query(&query)?.concat().join(";"))
    }

    /// Hides the tables that `text` could write to, and returns all of the user's text that it could run.
    fn hide(&mut self, text: &str) -> Result<String> {
        let Guard { schema, relations, routines } = self.guard;
        let own = format!("{text};{}", self.own_routines()?);
        let called = self.user.query(&format!(
            "WITH own AS (SELECT oid FROM pg_class WHERE relnamespace = '{schema}'::regnamespace) \
             SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid IN (TABLE own) UNION \
             SELECT proname || '()' FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid WHERE tgrelid IN (TABLE own)"
        ))?;
        let callers = format!("{own};{}", called.concat().join(";"));
        let unnamed = routines.iter().filter(|routine| !sql::names_in_full(&own, &routine.schema, &routine.name));
        for routine in sql::reached(&callers, unnamed) {
            if let Some((place, table)) = relations.iter().find(|(place, table)| routine.insists_on(place, table)) {
                let Routine { schema, name, .. } = routine;
                bail!(
                    "`{}` reaches the routine {name}, which may change {place}.{table}, outside abperf's schema; \
                     call it as {schema}.{name} if you mean that",
                    brief(text)
                );
            }
        }
        let bodies = sql::reached(&callers, routines.iter()).into_iter().map(|routine| routine.body.as_str());
        let all = bodies.chain([own.as_str()]).collect::<Vec<_>>().join(";");
        let written = sql::written(&all);
        let hides_all = sql::is_dynamic(&all) && relations.len() <= MOST_HIDDEN;
        let hiding = session::hiding(schema);
        let mut indexes = String::new();
        for (_, name) in relations.iter().filter(|(_, name)| hides_all || sql::is_among(name, &written)) {
            let name = name.replace('"', "\"\"");
            indexes += &format!("CREATE INDEX IF NOT EXISTS \"{name}\" ON {hiding}.{hiding} (id);");
        }
        self.user.query(&indexes)?;
        Ok(own)
    }

    /// The relations that the open transaction has locked for writing outside abperf's schema. They are read by another
    /// connection, which still sees a table that the transaction has dropped.
    fn locked(&mut self) -> Result<Vec<Relation>> {
        let query = format!(
            "SELECT nspname, relname FROM pg_locks JOIN pg_class ON pg_class.oid = relation \
             JOIN pg_namespace AS place ON place.oid = relnamespace \
             WHERE pid = {} AND mode NOT IN ('AccessShareLock', 'RowShareLock') AND {IS_ORDINARY} \
             AND nspname NOT IN ('{}', '{}') ORDER BY relkind <> 'r', relname",
            self.backend,
            self.guard.schema,
            session::hiding(&self.guard.schema)
        );
        relations(self.admin, &query)
    }

    /// Refuses what `statement` has added to the locks `before`, unless the user's text `own` asked for it.
    fn check_locks(&mut self, statement: &str, own: &str, before: &[Relation]) -> Result<()> {
        let locked = self.locked()?;
        // One full name allows every lock, since a table brings its indexes, sequences and triggers along, and a
        // routine may write anywhere.
        let is_asked = locked.iter().any(|(schema, name)| sql::names_in_full(own, schema, name))
            || self.guard.routines.iter().any(|routine| sql::names_in_full(own, &routine.schema, &routine.name));
        if let Some((schema, name)) = locked.iter().find(|relation| !is_asked && !before.contains(relation)) {
            self.user.query("ROLLBACK")?;
            bail!(
                "`{}` would change {schema}.{name}, outside abperf's schema, so it was rolled back; if you mean that, \
                 name the table, or the routine that changes it, with its schema",
                brief(statement)
            );
        }
        Ok(())
    }

    /// Runs a statement of `schema`, and says whether a transaction is open after it.
    pub fn run(&mut self, statement: &str, in_transaction: bool) -> Result<bool> {
        let schema = &self.guard.schema;
        let send = |user: &mut dyn Connection| {
            user.send_text(statement)?;
            anyhow::Ok(user.wait()?.in_transaction)
        };
        // No query may come between BEGIN and SET TRANSACTION.
        if sql::controls_transaction(statement) {
            return send(self.user);
        }
        self.user.query(&session::enter(Dialect::Postgres, schema, sql::may_look_outside(statement)))?;
        let own = self.hide(statement)?;
        if in_transaction {
            let before = self.locked()?;
            send(self.user)?;
            self.check_locks(statement, &own, &before)?;
        } else {
            self.user.query("BEGIN")?;
            match send(self.user) {
                Err(error) if has_code(&error, &NEEDS_NO_TRANSACTION) => {
                    self.user.query("ROLLBACK")?;
                    send(self.user)?;
                }
                sent => {
                    sent?;
                    self.user.query("SET CONSTRAINTS ALL IMMEDIATE")?;
                    self.check_locks(statement, &own, &[])?;
                    self.user.query("COMMIT")?;
                }
            }
        }
        super::existing::check_defaults(self.user, Dialect::Postgres, schema)?;
        Ok(in_transaction)
    }

    /// Hides from the clients what `script` could write to, and tries each of its statements in a transaction that is
    /// rolled back.
    pub fn rehearse(&mut self, script: &Script) -> Result<()> {
        let texts: Vec<&str> = script.steps.iter().map(|step| step.sql.as_str()).collect();
        self.hide(&texts.join("; "))?;
        let routines = self.own_routines()?;
        let path = self.user.value("SHOW search_path")?;
        let mut draws = Draws::new(0);
        let mut arguments = Vec::new();
        let steps: Vec<_> = script.steps.iter().filter(|step| !sql::controls_transaction(&step.sql)).collect();
        let prepare =
            |user: &mut dyn Connection, step| user.prepare(&script.sql(step, Dialect::Postgres), &script.widest(step));
        // Preparing may take a second try, which a transaction would not survive.
        let prepared: Vec<_> = steps.iter().map(|step| prepare(self.user, step)).collect();
        self.user.query("BEGIN")?;
        for (step, statement) in steps.into_iter().zip(prepared) {
            script.draw(step, &mut draws, &mut arguments);
            // A statement takes the same locks on tables whatever its arguments are, so no result is read.
            step.targets.iter().for_each(|variable| draws.keep(*variable, Argument::Number(1)));
            let before = self.locked()?;
            let tried = statement.and_then(|statement| self.user.send(statement, &arguments));
            match tried.and_then(|()| self.user.wait()) {
                Ok(_) => self.check_locks(&step.sql, &format!("{};{routines}", step.sql), &before)?,
                // The clients will meet the same refusal and report it, unless only this transaction caused it.
                Err(error) if error.is::<Refusal>() => drop(self.user.query("ROLLBACK; BEGIN")?),
                Err(error) => return Err(error),
            }
            ensure!(
                self.user.value("SHOW search_path")? == path,
                "`{}` changes search_path, so bare names would find tables outside abperf's schema; leave that out",
                brief(&step.sql)
            );
        }
        self.user.query("ROLLBACK").map(drop)
    }
}
