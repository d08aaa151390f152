//! The records that a search finds, oldest first, as a file. It is sent while the log is read.

use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use pgleash_ledger::{AuditError, Entry, Event, Item, search};
use tokio::sync::mpsc;

use super::audit::{filter, unreadable};
use super::visit::Visit;

const CHUNK: usize = 64 * 1024;

type Column = (&'static str, fn(&Entry) -> String);

const COLUMNS: [Column; 16] = [
    ("time", |it| it.time.to_string()),
    ("event", |it| it.event.clone()),
    ("agent", |it| it.agent.clone()),
    ("tenant", |it| it.tenant.clone().unwrap_or_default()),
    ("database", |it| it.database.clone()),
    ("door", |it| it.door.clone()),
    ("tool", |it| it.tool.clone().unwrap_or_default()),
    ("outcome", |it| it.outcome.clone()),
    ("rule", |it| it.rule.clone().unwrap_or_default()),
    ("sql", |it| it.sql.clone()),
    ("params", |it| serde_json::json!(it.params).to_string()),
    ("message", |it| it.message.clone().unwrap_or_default()),
    ("rows", |it| it.rows.to_string()),
    ("bytes", |it| it.bytes.to_string()),
    ("ms", |it| it.ms.to_string()),
    ("count", |it| it.count.unwrap_or(1).to_string()),
];

struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(Bytes::copy_from_slice(bytes)))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) async fn download(visit: Visit) -> Response {
    let (config, is_csv) = (visit.hall.engine.config(), visit.fields.text("format") != "jsonl");
    let items = match filter(&visit.fields)
        .and_then(|filter| search(&config.state_dir, filter).map_err(unreadable))
    {
        Ok(items) => items,
        Err(error) => return visit.failed(error),
    };
    visit.hall.engine.record_operator(visit.operator.actor(), Event::Operator, "audit export");
    let (sender, mut receiver) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        // An error breaks the download off, so that half a file cannot pass for the whole.
        if let Err(error) =
            write(items, is_csv, BufWriter::with_capacity(CHUNK, Pipe(sender.clone())))
        {
            sender.blocking_send(Err(error)).ok();
        }
    });
    let (kind, name) = if is_csv {
        ("text/csv; charset=utf-8", "audit.csv")
    } else {
        ("application/jsonl", "audit.jsonl")
    };
    let headers = [
        (CONTENT_TYPE, kind.to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename={name}")),
    ];
    (
        headers,
        Body::from_stream(futures_util::stream::poll_fn(move |context| {
            receiver.poll_recv(context)
        })),
    )
        .into_response()
}

fn write(
    items: impl Iterator<Item = Result<Item, AuditError>>,
    is_csv: bool,
    mut out: impl Write,
) -> io::Result<()> {
    let mut entries = items.filter_map(|item| match item {
        Ok(Item::Entry(entry)) => Some(Ok(entry)),
        Ok(Item::Damaged(damage)) => {
            tracing::warn!("{damage}");
            None
        }
        Err(error) => Some(Err(io::Error::other(error))),
    });
    if !is_csv {
        return entries
            .try_for_each(|entry| writeln!(out, "{}", entry?.json))
            .and_then(|()| out.flush());
    }
    // Without the mark, Excel reads UTF-8 as a legacy encoding.
    out.write_all("\u{feff}".as_bytes())?;
    let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(out);
    csv.write_record(COLUMNS.map(|(name, _)| name))?;
    for entry in entries {
        let entry = entry?;
        csv.write_record(COLUMNS.map(|(_, value)| inert(value(&entry))))?;
    }
    csv.flush()
}

/// A spreadsheet takes a cell that starts so for a formula.
fn inert(cell: String) -> String {
    let is_formula = cell.starts_with(['\t', '\r', '\n'])
        || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{cell}") } else { cell }
}
