//! A query apart from its values, spacing, comments and letter case, as the review queue knows it.
//!
//! A constant and a parameter have one shape, and so have `date '2026-01-01'` and `$1::date`.

use std::ops::Range;

use pg_query::protobuf::{KeywordKind, Token};

use crate::Refusal;
use crate::tokens::Tokens;

/// The types of one word that are written before a constant.
const PREFIX_TYPES: [&str; 8] =
    ["date", "time", "timestamp", "timestamptz", "interval", "uuid", "json", "jsonb"];

pub struct Shape<'a> {
    sql: &'a str,
    pub text: String,
    pub slots: Vec<Slot>,
}

/// A place where a value stands.
pub struct Slot {
    span: Range<usize>,
    pub value: SlotValue,
    /// A constant without quotes, which has a type of its own.
    pub is_number: bool,
    /// The type that is written before it.
    prefix: Option<String>,
    /// Set where something is compared with it, so that a parameter can take its place: a name for that.
    pub name: Option<String>,
}

#[derive(PartialEq)]
pub enum SlotValue {
    /// Without its quotes.
    Constant(String),
    Parameter(usize),
}

impl<'a> Shape<'a> {
    pub fn of(sql: &'a str) -> Result<Self, Refusal> {
        let tokens = Tokens::scan(sql)?;
        let mut shape = Self { sql, text: String::new(), slots: Vec::new() };
        // The name for a value that comes next, and for the one after the AND of a BETWEEN.
        let (mut name, mut upper, mut is_list) = (None, None, false);
        let mut at = 0;
        while at < tokens.list.len() {
            if let Some((slot, next)) = Slot::at(&tokens, at, name.as_ref()) {
                shape.text.push_str("? ");
                shape.text.extend(slot.prefix.iter().map(|prefix| format!(":: {prefix} ")));
                shape.slots.push(slot);
                name.take_if(|_| !is_list);
                at = next;
                continue;
            }
            let word = tokens.word(at);
            let word = if word.ends_with(['"', '\'']) {
                word.to_owned()
            } else {
                word.to_ascii_lowercase()
            };
            let named = |suffix: &str| Some(format!("{}{suffix}", compared(&tokens, at)));
            let continues_list = is_list && matches!(&*word, "," | "(");
            name = match &*word {
                _ if continues_list => name,
                "=" | "<>" | "!=" | "like" | "ilike" | "in" => named(""),
                ">" | ">=" | "between" => named("_from"),
                "<" | "<=" => named("_to"),
                "and" => upper.take(),
                _ => None,
            };
            upper = if word == "between" { named("_to") } else { upper };
            is_list = continues_list || word == "in";
            shape.text.extend([&word, " "].into_iter().filter(|_| word != ";"));
            at += 1;
        }
        shape.tell_names_apart();
        Ok(shape)
    }

    /// Equal values under one name stay one parameter, as a GROUP BY that repeats them needs.
    fn tell_names_apart(&mut self) {
        let mut values = foldhash::HashMap::<String, Vec<&SlotValue>>::default();
        for Slot { name, value, .. } in &mut self.slots {
            let Some(name) = name else { continue };
            let known = values.entry(name.clone()).or_default();
            // A long list is not searched again for each of its items.
            let place = known.iter().take(16).position(|it| **it == *value).unwrap_or(known.len());
            known.extend((place == known.len()).then_some(&*value));
            name.extend((place > 0).then(|| format!("_{}", place + 1)));
        }
    }

    /// The query, with `$n` in each slot that `numbers` gives one for.
    pub fn with_parameters(&self, numbers: &[Option<usize>]) -> String {
        let (mut sql, mut done) = (String::new(), 0);
        for (slot, number) in self.slots.iter().zip(numbers) {
            let Some(number) = number else { continue };
            sql.push_str(&self.sql[done..slot.span.start]);
            // `LIKE'a'` needs a space once it is `LIKE $1`.
            sql.extend(sql.ends_with(char::is_alphanumeric).then_some(' '));
            sql.push_str(&format!("${number}"));
            sql.extend(slot.prefix.iter().map(|prefix| format!("::{prefix}")));
            done = slot.span.end;
            sql.extend(self.sql[done..].starts_with(char::is_alphanumeric).then_some(' '));
        }
        sql + &self.sql[done..]
    }
}

impl Slot {
    /// With the token after it.
    fn at(tokens: &Tokens, first: usize, name: Option<&String>) -> Option<(Self, usize)> {
        let is_number = |at| tokens.is(at, Token::Iconst) || tokens.is(at, Token::Fconst);
        let is_prefix = |it: &&str| {
            tokens.is(first + 1, Token::Sconst) && it.eq_ignore_ascii_case(tokens.word(first))
        };
        let prefix = PREFIX_TYPES.into_iter().find(is_prefix);
        let is_negative =
            name.is_some() && tokens.is(first, Token::Ascii45) && is_number(first + 1);
        let last = first + usize::from(is_negative || prefix.is_some());
        let word = tokens.word(last);
        let value = if tokens.is(last, Token::Param) {
            SlotValue::Parameter(word.get(1..)?.parse().ok()?)
        } else if is_number(last) {
            SlotValue::Constant(format!("{}{word}", if is_negative { "-" } else { "" }))
        } else {
            tokens.is(last, Token::Sconst).then_some(())?;
            let plain = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
            SlotValue::Constant(
                plain.map_or_else(|| word.to_owned(), |text| text.replace("''", "'")),
            )
        };
        let span = tokens.span(first).start..tokens.span(last).end;
        let prefix = prefix.map(str::to_owned);
        // In `interval '7' day` the unit says how the constant is read, and after a cast it does not.
        let units = [
            Token::YearP,
            Token::MonthP,
            Token::DayP,
            Token::HourP,
            Token::MinuteP,
            Token::SecondP,
        ];
        let name = name
            .cloned()
            .or(prefix.clone())
            .filter(|_| !units.iter().any(|unit| tokens.is(last + 1, *unit)));
        Some((Self { span, value, is_number: is_number(last), name, prefix }, last + 1))
    }
}

/// The column before an operator, as a tool's argument can be named.
fn compared(tokens: &Tokens, operator: usize) -> String {
    let is_name = |at: &usize| {
        tokens.is(*at, Token::Ident)
            || tokens.list[*at].keyword_kind() == KeywordKind::UnreservedKeyword
    };
    let word = (0..operator).rev().take(4).find(is_name).map_or("", |at| tokens.word(at));
    let name: String =
        word.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(48).collect();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.to_ascii_lowercase()
    } else {
        "value".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_and_values_do_not_change_a_shape() {
        let text = |sql| Shape::of(sql).unwrap().text;
        let plain = text("select a from t where b = 1 and c >= $1::date");
        assert_eq!(text("SELECT a /* x */ FROM t\nWHERE b=-2.5 AND c>=DATE '2026-01-01';"), plain);
        assert_ne!(text("select \"A\" from t where b = 1 and c >= $1::date"), plain);
        assert_ne!(text("select a from t where b = 1 and c <= $1::date"), plain);
    }

    #[test]
    fn only_compared_values_can_become_parameters() {
        let shape = Shape::of(
            "select date_trunc('month', day), n > -1 from t where t.day between date '2026-01-01' and '2026-02-01' \
             and kind in ('a', 'it''s') and note like'x%'and n > -1 group by 1, 2 limit 5",
        )
        .unwrap();
        let names: Vec<_> =
            shape.slots.iter().map(|slot| slot.name.as_deref().unwrap_or("-")).collect();
        assert_eq!(names.join(" "), "- n_from day_from day_to kind kind_2 note n_from - - -");
        let numbers: Vec<_> =
            (1..).zip(&shape.slots).map(|(n, slot)| slot.name.as_ref().map(|_| n)).collect();
        let sql = shape.with_parameters(&numbers);
        assert_eq!(
            sql,
            "select date_trunc('month', day), n > $2 from t where t.day between $3::date and $4 \
             and kind in ($5, $6) and note like $7 and n > $8 group by 1, 2 limit 5"
        );
        assert_eq!(Shape::of(&sql).unwrap().text, shape.text);
    }
}
