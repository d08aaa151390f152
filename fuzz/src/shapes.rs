//! A verdict from the cache equals a fresh one.
//!
//! The input is a statement, then constants, with a zero byte between each two. The statement is
//! judged again and again with other constants in the places of its own.

use pg_query::protobuf::Token::{Fconst, Iconst, Sconst, Usconst};
use pgleash_gate::Gate;

use super::catalog::{judge, tokens};

const CONSTANTS: [&str; 6] = ["7", "101", "3000000000", "'ż'", "'now'", "'role'"];

pub fn check(data: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(data) else { return false };
    let (sql, own) = text.split_once('\0').unwrap_or((text, ""));
    let constants: Vec<_> = own.split_terminator('\0').take(4).chain(CONSTANTS).collect();
    let (cached, fresh) = (Gate::new(1 << 18), Gate::new(0));
    let compare = |sql: &str, types: &[u32]| {
        let verdict = judge(&cached, sql, types);
        assert_eq!(verdict, judge(&fresh, sql, types), "{sql:?}");
        verdict.is_ok_and(|verdict| verdict[0].is_repeat())
    };
    compare(sql, &[]);
    if sql.contains("$1") {
        compare(sql, &[20]);
    }
    let mut places = tokens(sql);
    places.retain(|(kind, _)| matches!(kind, Fconst | Iconst | Sconst | Usconst));
    let mut was_cached = false;
    for (_, span) in places.iter().take(4) {
        for constant in &constants {
            was_cached |= compare(&[&sql[..span.start], constant, &sql[span.end..]].concat(), &[]);
        }
    }
    was_cached
}
