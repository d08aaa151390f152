//! Paging through any table, in any order, gives each row once and in its place. A cursor opens
//! only as it was sealed, and only for its own query.

use std::cmp::Ordering;

use pgleash_query::{
    Column, Comparison, CursorKey, Direction, Family, Filter, Nature, Order, Query, ReadRows,
    SortKey, Table, Term, Value,
};

use super::Dice;

const NAMES: [&str; 4] = ["a", "b", "c", "id"];
const ID: usize = 3;

type Row = [Option<String>; 4];

pub fn check(data: &[u8]) -> bool {
    let (dice, key) = (&mut Dice::new(data), CursorKey::new(b"secret"));
    assert!(key.open(&String::from_utf8_lossy(data), &"query").is_err());
    let table = table(dice);
    let order_by = Vec::from_iter((0..dice.below(5)).map(|_| Order {
        column: dice.pick(&NAMES).to_owned(),
        direction: Some(dice.pick(&[Direction::Asc, Direction::Desc])),
    }));
    let mut query = ReadRows { order_by, ..ReadRows::default() }
        .check(&table, 1 + dice.below(3) as u64)
        .unwrap();
    let mut rows = rows(&table, dice);
    rows.sort_by(|left, right| order(&query, left, right));

    let mut seen = Vec::new();
    loop {
        let stretches = query.resumption().unwrap_or_else(|| vec![Filter::All(Vec::new())]);
        let rest = stretches
            .iter()
            .flat_map(|filter| rows.iter().filter(move |row| holds(filter, row) == Some(true)));
        let page: Vec<_> =
            rest.skip(query.position.skip as usize).take(query.size as usize).collect();
        let Some(last) = page.last() else { break };
        seen.extend(page.iter().copied().cloned());
        assert!(rows.starts_with(&seen), "{:?} at {:?}", query.order, query.position);

        let position = query.next_position(page.len() as u64, |output| last[output].as_deref());
        let mut cursor = key.seal(&position, &"query");
        query.position = key.open(&cursor, &"query").unwrap();
        assert_eq!(query.position, position);
        if seen.len() == page.len() {
            assert!(key.open(&cursor, &"another").is_err());
            let at = dice.below(cursor.len());
            cursor.replace_range(at..=at, if &cursor[at..=at] == "A" { "B" } else { "A" });
            assert!(key.open(&cursor, &"query").is_err());
        }
    }
    assert_eq!(seen, rows, "{:?}", query.order);
    query.is_keyed && rows.len() as u64 > query.size
}

fn table(dice: &mut Dice) -> Table {
    let columns = NAMES.map(|name| Column {
        name: name.to_owned(),
        type_name: "text".to_owned(),
        family: Family::Text,
        nature: Nature::Plain,
        values: Vec::new(),
        is_nullable: name != NAMES[ID] && !dice.one_in(3),
        kind: pgleash_query::lake::Kind::Text,
    });
    let keys = if dice.one_in(8) { Vec::new() } else { vec![vec![ID]] };
    let indexes = (0..ID).filter(|_| dice.one_in(2)).map(|column| vec![column]).collect();
    Table { schema: "app".to_owned(), name: "t".to_owned(), columns: columns.into(), keys, indexes }
}

fn rows(table: &Table, dice: &mut Dice) -> Vec<Row> {
    // Too long for a cursor, which then counts rows.
    let long = "m".repeat(600);
    let values = [None, Some(""), Some("a"), Some("ż\"\\"), Some(&*long)];
    Vec::from_iter((0..dice.below(12)).map(|number| {
        std::array::from_fn(|column| match column {
            ID => Some(number.to_string()),
            _ => dice
                .pick(&values[usize::from(!table.columns[column].is_nullable)..])
                .map(str::to_owned),
        })
    }))
}

/// As in Postgres, NULL is the greatest value.
fn order(query: &Query, left: &Row, right: &Row) -> Ordering {
    query.order.iter().fold(Ordering::Equal, |earlier, sort| {
        let SortKey::Value(Term::Column(at)) = sort.key else { return earlier };
        let own = (left[at].is_none(), &left[at]).cmp(&(right[at].is_none(), &right[at]));
        earlier.then(if sort.direction == Direction::Desc { own.reverse() } else { own })
    })
}

/// In SQL's logic, where `None` is unknown.
fn holds(filter: &Filter, row: &Row) -> Option<bool> {
    let joined = |parts: &[Filter], decisive: bool| {
        let parts = Vec::from_iter(parts.iter().map(|part| holds(part, row)));
        [Some(decisive), None].into_iter().find(|it| parts.contains(it)).unwrap_or(Some(!decisive))
    };
    match filter {
        Filter::All(parts) => joined(parts, false),
        Filter::Any(parts) => joined(parts, true),
        Filter::Not(inner) => holds(inner, row).map(|it| !it),
        Filter::IsNull(column) => Some(row[*column].is_none()),
        Filter::Compare(column, how, value) => {
            compare(row, &[*column], *how, std::slice::from_ref(value))
        }
        Filter::CompareRow(columns, how, values) => compare(row, columns, *how, values),
        other => panic!("{other:?}"),
    }
}

fn compare(row: &Row, columns: &[usize], how: Comparison, values: &[Value]) -> Option<bool> {
    let mut pairs =
        columns.iter().zip(values).map(|(at, value)| Some(row[*at].as_ref()?.cmp(&value.text())));
    let order = pairs.find(|it| *it != Some(Ordering::Equal)).unwrap_or(Some(Ordering::Equal))?;
    Some(match how {
        Comparison::Eq => order.is_eq(),
        Comparison::Ne => order.is_ne(),
        Comparison::Lt => order.is_lt(),
        Comparison::Lte => order.is_le(),
        Comparison::Gt => order.is_gt(),
        Comparison::Gte => order.is_ge(),
    })
}
