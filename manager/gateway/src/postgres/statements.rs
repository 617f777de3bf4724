//! Telling statements apart by PostgreSQL's own scanner, and refusing those that a rollback could not undo.
//!
//! Nothing here says whether a statement writes: the database is asked that. Each statement goes to the
//! server in a `Parse` message, which takes only one, so no `COMMIT` can hide behind another.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Result, ensure};
use bytes::Bytes;
use pg_query::protobuf::Token;

use super::messages::{SqlError, denial};

/// They act outside the transaction, or run a query that they are given as text. A `*` ends a prefix.
pub const UNSAFE_FUNCTIONS: &str = "setval dblink* lo_export lo_import pg_file_* pg_terminate_backend \
    pg_cancel_backend pg_reload_conf pg_rotate_logfile* pg_promote pg_switch_wal pg_backup_* pg_start_backup \
    pg_stop_backup pg_create_* pg_copy_* pg_drop_replication_slot pg_replication_* pg_logical_* pg_wal_replay_* \
    pg_stat_reset* pg_background_* query_to_xml* ts_stat ts_rewrite crosstab* connectby xpath_table";
/// The gateway's own savepoints, statements and portals begin so.
pub const OWN_PREFIX: &str = "deskgate_";
const MAX_WORDS: usize = 250_000;
const ORDINARY: &str = "select with values table ( insert update delete merge call set reset show explain prepare \
    execute deallocate declare fetch move close listen unlisten notify lock release discard analyze truncate";
/// These may be temporary. The catalogue then shows whether they were.
const RELATIONS: &str = "temp temporary local global table view index unique sequence";
const TRANSACTION_MODES: &str =
    "isolation level serializable repeatable read committed uncommitted write only not deferrable ,";

/// A statement that the gateway carries out itself. The server never sees its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Control {
    Begin { modes: String },
    Commit { chains: bool },
    RollBack { chains: bool },
    DiscardAll,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Control(Control),
    Savepoint,
    RollBackToSavepoint,
    Copy,
    Fetch,
    /// Its effect ends with the real transaction, which may not end with the client's.
    EndsAtCommit(&'static str),
    /// It makes a temporary table that each real commit empties.
    EmptiesAtCommit,
    Other,
}

pub struct Statement {
    /// As the client encoded it.
    pub bytes: Bytes,
    pub text: String,
    /// Without comments. Keywords and names are in lower case and unquoted.
    words: Vec<(Token, String)>,
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ')
        .any(|known| known.strip_suffix('*').map_or(known == word, |start| word.starts_with(start)))
}

/// The added semicolon matters: with no token at all, `scan_tokens` reads through a null pointer.
fn scan(text: &str) -> Result<Vec<(Token, Range<usize>)>> {
    let tokens = pg_query::scan_tokens(&format!("{text}\n;"))
        .map_err(|error| SqlError::new("ERROR", "42601", &format!("{error:.300}")))?;
    let tokens = tokens.iter().map(|token| (token.token(), token.start as usize..token.end as usize));
    Ok(tokens.filter(|(token, _)| ![Token::SqlComment, Token::CComment].contains(token)).collect())
}

fn word(token: Token, text: &str) -> (Token, String) {
    match token {
        Token::Sconst => (token, text.chars().take(1).collect()),
        // A quoted name that is no plain word keeps its quotes, or it could pass for a bracket.
        Token::Ident if text.contains(char::is_alphanumeric) => {
            (token, text.trim_matches('"').to_ascii_lowercase())
        }
        _ => (token, text.to_ascii_lowercase()),
    }
}

/// Text in another encoding is scanned as Latin-1, which keeps every byte apart.
pub fn split(query: &Bytes) -> Result<Vec<Statement>> {
    let (text, is_utf8) = match str::from_utf8(query) {
        Ok(text) => (text.to_owned(), true),
        Err(_) => (query.iter().copied().map(char::from).collect(), false),
    };
    let tokens = scan(&text)?;
    ensure!(
        tokens.len() <= MAX_WORDS,
        denial(format_args!("a query is limited to {MAX_WORDS} words and signs"))
    );
    let parts = tokens.split(|(token, _)| *token == Token::Ascii59).filter(|part| !part.is_empty());
    let statement = |part: &[(Token, Range<usize>)]| {
        let own = &text[part[0].1.start..part[part.len() - 1].1.end];
        Statement {
            bytes: if is_utf8 { own.to_owned().into() } else { own.chars().map(|c| c as u8).collect() },
            text: own.to_owned(),
            words: part.iter().map(|(token, place)| word(*token, &text[place.clone()])).collect(),
        }
    };
    Ok(parts.map(statement).collect())
}

impl Statement {
    pub fn first_word(&self) -> &str {
        self.words.first().map_or("", |(_, word)| word)
    }

    /// Every name that may be a function's. `x.f` can mean `f(x)`.
    pub fn calls(&self) -> impl Iterator<Item = &str> {
        self.words.windows(2).filter_map(|pair| match pair {
            [(_, name), (Token::Ascii40, _)] | [(Token::Ascii46, _), (_, name)] => Some(name.as_str()),
            _ => None,
        })
    }

    /// `wrappers` are the database's own functions that call unsafe ones.
    pub fn kind(&self, wrappers: &HashSet<String>) -> Result<Kind> {
        self.check_names(wrappers)?;
        let words: Vec<_> = self.words.iter().map(|(_, word)| word.as_str()).collect();
        let rest = match words[1..] {
            ["work" | "transaction", ..] => &words[2..],
            _ => &words[1..],
        };
        let chains = rest == ["and", "chain"];
        let is_plain_end = chains || rest.is_empty() || rest == ["and", "no", "chain"];
        let has = |sequence: &[&str]| words.windows(sequence.len()).any(|found| found == sequence);
        Ok(match words[..] {
            ["begin", ..] | ["start", "transaction", ..]
                if rest.iter().all(|word| is_among(word, TRANSACTION_MODES)) =>
            {
                Kind::Control(Control::Begin { modes: rest.join(" ") })
            }
            ["commit" | "end", ..] if is_plain_end => Kind::Control(Control::Commit { chains }),
            ["rollback" | "abort", ..] if is_plain_end => Kind::Control(Control::RollBack { chains }),
            ["rollback", ..] if rest.starts_with(&["to"]) => Kind::RollBackToSavepoint,
            ["discard", "all"] => Kind::Control(Control::DiscardAll),
            ["prepare", "transaction", ..] | ["commit" | "rollback", "prepared", ..] => {
                return Err(denial("two-phase commit is not supported"));
            }
            ["set", "role", "none"] | ["set", "session", "authorization", "default"] => Kind::Other,
            ["set", "role", ..] | ["set", "local" | "session", "role" | "authorization", ..] => {
                return Err(denial("the role cannot be changed"));
            }
            ["set", "local", ..] => Kind::EndsAtCommit("SET LOCAL"),
            ["select", ..] if has(&["set_config", "("]) && !has(&[",", "false", ")"]) => {
                Kind::EndsAtCommit("a local set_config")
            }
            ["savepoint", ..] => Kind::Savepoint,
            ["fetch", ..] => Kind::Fetch,
            ["copy", ..] if copies_through_client(&words) => Kind::Copy,
            ["copy", ..] => return Err(denial("COPY cannot use a file or a program of the server's")),
            ["do", ..] => self.check_code(&words, wrappers).map(|()| Kind::Other)?,
            ["create", ..] if has(&["on", "commit", "drop"]) => Kind::EndsAtCommit("ON COMMIT"),
            ["create", ..] if has(&["on", "commit", "delete"]) => Kind::EmptiesAtCommit,
            ["create" | "alter" | "drop", object, ..] if is_among(object, RELATIONS) => Kind::Other,
            [first, ..] if is_among(first, ORDINARY) => Kind::Other,
            _ => {
                let start = words[..words.len().min(2)].join(" ").to_uppercase();
                return Err(denial(format_args!(
                    "{start:.60} is not a statement that reads or changes rows"
                )));
            }
        })
    }

    fn check_names(&self, wrappers: &HashSet<String>) -> Result<()> {
        if let Some(name) =
            self.calls().find(|name| is_among(name, UNSAFE_FUNCTIONS) || wrappers.contains(*name))
        {
            return Err(denial(format_args!("{name:.64} can do what a rollback does not undo")));
        }
        for (token, word) in &self.words {
            if *token == Token::Uident {
                return Err(denial("a name cannot have Unicode escapes"));
            } else if *token == Token::Ident && word.starts_with(OWN_PREFIX) {
                return Err(denial(format_args!("names that begin with {OWN_PREFIX} are the gateway's")));
            }
        }
        Ok(())
    }

    /// A `DO` block must be plain PL/pgSQL, whose every call can be seen.
    fn check_code(&self, words: &[&str], wrappers: &HashSet<String>) -> Result<()> {
        let is_plain = matches!(
            words,
            ["do", "$"] | ["do", "$", "language", "plpgsql"] | ["do", "language", "plpgsql", "$"]
        );
        let quoted = scan(&self.text)?.into_iter().find(|(token, _)| *token == Token::Sconst);
        let body = quoted.filter(|_| is_plain && !self.text.contains('\\')).and_then(|(_, place)| {
            let (tag, rest) = self.text[place][1..].split_once('$')?;
            rest.strip_suffix(&format!("${tag}$")).map(str::to_owned)
        });
        let body =
            body.ok_or_else(|| denial("a DO block must be PL/pgSQL in dollar quotes, with no backslash"))?;
        for statement in split(&body.into())? {
            statement.check_names(wrappers)?;
            let is_opaque = |word: &&String| is_among(word, "execute copy create alter load checkpoint do");
            // `ON CONFLICT DO` is no block of code.
            let words = statement.words.iter().enumerate().filter(|(index, (_, word))| {
                word != "do"
                    || !statement
                        .words
                        .get(index + 1)
                        .is_some_and(|(_, next)| is_among(next, "nothing update"))
            });
            if let Some(word) = words.map(|(_, (_, word))| word).find(is_opaque) {
                return Err(denial(format_args!("a DO block cannot use {}", word.to_uppercase())));
            }
        }
        Ok(())
    }
}

fn copies_through_client(words: &[&str]) -> bool {
    let mut depth = 0;
    let outside_brackets: Vec<_> = words
        .iter()
        .filter(|word| {
            depth += i32::from(**word == "(") - i32::from(**word == ")");
            depth == 0
        })
        .collect();
    // A quoted name can look like any of these words, so every place that may be the direction is checked.
    let mut ends = outside_brackets.windows(2).filter(|pair| is_among(pair[0], "from to")).peekable();
    ends.peek().is_some() && ends.all(|pair| is_among(pair[1], "stdin stdout"))
}
