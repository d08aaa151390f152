//! What the gate sends in place of a statement is that statement, under the cap.

use pg_query::NodeEnum;
use pg_query::protobuf::{LimitOption, SelectStmt, Token, a_const};
use pgleash_gate::{Approved, Gate, Kind, Lookup, Shape};

use super::catalog::{ROW_CAP, judge, tokens};

pub fn check(data: &[u8]) -> bool {
    let Ok(message) = str::from_utf8(data) else { return false };
    let verdict = match judge(&Gate::new(0), message, &[]) {
        Ok(verdict) => verdict,
        Err(refusal) => {
            let ends = 1..=message.chars().count() as u32 + 1;
            assert!(refusal.position.is_none_or(|it| ends.contains(&it)), "{refusal:?}");
            return false;
        }
    };
    // Where it is a name, as the made-up server has it, the parser here reads a keyword.
    if ["json", "merge_action"].iter().any(|word| message.to_lowercase().contains(word)) {
        return false;
    }
    for approved in verdict.iter().filter(|it| *it.kind() != Kind::Empty) {
        is_capped(approved);
        positions_map_back(approved, message);
        approved.explain("").inspect(|sql| _ = only_statement(sql));
        approved.lookup().inspect(|lookup| binds_to_the_same(lookup, approved.text()));
    }
    if verdict[0].runs_query() {
        parameters_keep_the_shape(message);
    }
    true
}

fn only_statement(sql: &str) -> NodeEnum {
    let parsed = pg_query::parse(sql, pg_query::ParserOptions::default())
        .unwrap_or_else(|error| panic!("{sql:?}: {error}"));
    let [statement] = <[_; 1]>::try_from(parsed.protobuf.stmts).expect(sql);
    statement.stmt.unwrap().node.unwrap()
}

fn words(sql: &str) -> Vec<&str> {
    tokens(sql).into_iter().map(|(_, span)| &sql[span]).collect()
}

fn is_capped(approved: &Approved) {
    let sql = approved.sql();
    let query = match only_statement(&sql) {
        NodeEnum::PrepareStmt(prepare) => prepare.query.and_then(|it| it.node),
        NodeEnum::CopyStmt(copy) => copy.query.and_then(|it| it.node),
        other => Some(other),
    };
    let Some(NodeEnum::SelectStmt(select)) = query else { return };
    if approved.is_limited() {
        assert_eq!(limit(&select), Some(ROW_CAP + 1), "{sql:?}");
    } else if approved.lookup().is_none() && approved.is_shareable() {
        assert!(limit(&select).is_some_and(|it| it <= ROW_CAP), "{sql:?}");
    }
    // Only the arguments of set_config are ever replaced.
    if !sql.to_lowercase().contains("set_config") {
        let mut sent = words(&sql).into_iter();
        assert!(words(approved.text()).iter().all(|own| sent.any(|it| it == *own)), "{sql:?}");
    }
}

fn limit(select: &SelectStmt) -> Option<u64> {
    let NodeEnum::AConst(count) = select.limit_count.as_ref()?.node.as_ref()? else { return None };
    let a_const::Val::Ival(count) = count.val.as_ref()? else { return None };
    // The server refuses a negative one.
    (select.limit_option() == LimitOption::Count).then_some(count.ival.max(0) as u64)
}

fn positions_map_back(approved: &Approved, message: &str) {
    let (message, mut last) = (Vec::from_iter(message.chars()), 0);
    for (sent, position) in approved.sql().chars().zip(1..) {
        let Some(source) = approved.source_position(position) else { continue };
        assert!(source > last && message[source as usize - 1] == sent, "{position} to {source}");
        last = source;
    }
}

/// With its values in the places of its parameters, a template is the agent's statement.
fn binds_to_the_same(lookup: &Lookup, text: &str) {
    let (sql, values) = (&**lookup.sql, Vec::from_iter(lookup.values()));
    only_statement(sql);
    let bound = tokens(sql).into_iter().map(|(kind, span)| match kind {
        Token::Param if !values.is_empty() => {
            let at = sql[span][1..].parse::<usize>().unwrap() - 1;
            if lookup.types[at] == 0 { format!("'{}'", values[at]) } else { values[at].to_owned() }
        }
        _ => sql[span].to_owned(),
    });
    assert_eq!(String::from_iter(bound), words(text).concat(), "{sql:?}");
}

/// A review that makes a tool of a query splices parameters into it.
fn parameters_keep_the_shape(sql: &str) {
    let shape = Shape::of(sql).unwrap();
    let numbers = (1..).zip(&shape.slots).map(|(number, slot)| slot.name.as_ref().map(|_| number));
    let spliced = shape.with_parameters(&Vec::from_iter(numbers));
    assert_eq!(Shape::of(&spliced).expect(&spliced).text, shape.text, "{spliced:?}");
}
