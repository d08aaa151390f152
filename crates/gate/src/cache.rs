//! Verdicts by token shape. Keys are compared in full, and the whole is bounded in bytes.

use std::sync::Arc;

use pg_query::protobuf::Token;
use pgleash_policy::Policy;
use quick_cache::Weighter;
use smallvec::SmallVec;

use crate::Context;
use crate::approved::Ruling;
use crate::parser::position;
use crate::refusal::{Refusal, Result};
use crate::tokens::{Piece, Tokens};

pub(crate) type Rulings = SmallVec<Arc<Ruling>, 1>;

/// Never part of UTF-8, so no text can imitate the marks in a key.
const MARK: u8 = 0xff;
const COMMENT: u8 = 0xfe;
const TYPICAL_ENTRY_BYTES: u64 = 1024;

type Key = SmallVec<u8, 512>;

/// Whether the cache knew a shape.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sighting {
    First,
    Repeat,
}

/// It is no part of a verdict.
impl PartialEq for Sighting {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone)]
struct Bytes;

struct Entry {
    outcome: Result<Rulings, Write>,
    /// Keeps the address in the key from being given to another policy.
    _policy: Arc<Policy>,
}

/// The one refusal that is kept: an observed lane sends its writes over and over.
struct Write {
    refusal: Refusal,
    /// The token that it points at.
    token: usize,
}

impl Write {
    fn of(refusal: &Refusal, tokens: &Tokens) -> Option<Self> {
        let verbs = [Token::Insert, Token::Update, Token::DeleteP, Token::Merge];
        (refusal.code == "25006" && verbs.into_iter().any(|verb| tokens.is(0, verb)))
            .then_some(())?;
        let (offset, _) = tokens.text.char_indices().nth(refusal.position? as usize - 1)?;
        Some(Self { refusal: refusal.clone(), token: tokens.starting_at(offset)? })
    }

    fn refuse(&self, tokens: &Tokens) -> Refusal {
        let position = Some(position(tokens.text, tokens.span(self.token).start));
        Refusal { position, ..self.refusal.clone() }
    }
}

impl Weighter<Box<[u8]>, Arc<Entry>> for Bytes {
    fn weight(&self, key: &Box<[u8]>, entry: &Arc<Entry>) -> u64 {
        let rulings = entry.outcome.as_deref().unwrap_or_default();
        let templates = rulings.iter().filter_map(|ruling| ruling.template.as_ref());
        let relations: usize = rulings.iter().map(|ruling| size_of_val(&*ruling.relations)).sum();
        let fixed = relations + (rulings.len().max(1) + 1) * size_of::<Ruling>();
        (key.len() + fixed + templates.map(|template| template.bytes()).sum::<usize>()) as u64
    }
}

pub(crate) struct Cache(quick_cache::sync::Cache<Box<[u8]>, Arc<Entry>, Bytes>);

impl Cache {
    pub fn new(bytes: u64) -> Self {
        let entries = (bytes / TYPICAL_ENTRY_BYTES) as usize;
        Self(quick_cache::sync::Cache::with_weighter(entries, bytes, Bytes))
    }

    pub fn bytes(&self) -> u64 {
        self.0.weight()
    }

    pub fn get_or_judge(
        &self,
        tokens: &Tokens,
        context: &Context,
        judge: impl FnOnce() -> Result<Rulings>,
    ) -> Result<(Rulings, Sighting)> {
        let mut key = Key::new();
        write_key(&mut key, tokens, context);
        if let Some(entry) = self.0.get(key.as_slice()) {
            let rulings = entry.outcome.as_ref().map_err(|write| write.refuse(tokens))?;
            let template = rulings.first().and_then(|ruling| ruling.template.as_ref());
            let Some(template) = template.filter(|template| !template.fits(tokens)) else {
                return Ok((rulings.clone(), Sighting::Repeat));
            };
            // The shape is known, but its template spells out other constants than these.
            for constant in template.spelled_out(tokens) {
                key.extend_from_slice_copy(&[MARK, MARK]);
                key.extend_from_slice_copy(constant.as_bytes());
            }
            if let Some(Entry { outcome: Ok(rulings), .. }) = self.0.get(key.as_slice()).as_deref()
            {
                return Ok((rulings.clone(), Sighting::Repeat));
            }
        }
        let judged = judge();
        let lasting = match &judged {
            Ok(rulings) if rulings.iter().any(|ruling| ruling.depends_on_values) => None,
            Ok(rulings) => Some(Ok(rulings.clone())),
            Err(refusal) => Write::of(refusal, tokens).map(Err),
        };
        if let Some(outcome) = lasting {
            let entry = Entry { outcome, _policy: context.policy.clone() };
            self.0.insert(key.as_slice().into(), Arc::new(entry));
        }
        Ok((judged?, Sighting::First))
    }
}

fn write_key(key: &mut Key, tokens: &Tokens, context: &Context) {
    key.extend_from_slice_copy(&Arc::as_ptr(context.policy).addr().to_ne_bytes());
    key.extend_from_slice_copy(&context.catalog.version().to_ne_bytes());
    key.extend_from_slice_copy(&context.param_types.len().to_ne_bytes());
    context.param_types.iter().for_each(|oid| key.extend_from_slice_copy(&oid.to_ne_bytes()));
    for part in [context.search_path.role(), context.search_path.setting()] {
        key.extend_from_slice_copy(part.as_bytes());
        key.push(MARK);
    }
    tokens.pieces(|piece| match piece {
        Piece::Text(text) => key.extend_from_slice_copy(text.as_bytes()),
        Piece::Comment => key.push(COMMENT),
        Piece::Constant { class, .. } => key.extend_from_slice_copy(&[MARK, class as u8]),
    });
}
