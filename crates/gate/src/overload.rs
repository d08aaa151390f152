//! Narrows the functions or operators of one name to those that Postgres could choose.
//! A candidate is dropped only when it is certain to lose.

use smallvec::SmallVec;

use crate::catalog::types::{Fit, TEXT, Ty};
use crate::catalog::{Catalog, Function, Oid};

pub(crate) type Parameters = SmallVec<Oid, 4>;

pub(crate) struct Candidate<'a, T> {
    pub object: &'a T,
    /// Its schema's place on the search path.
    pub rank: usize,
    /// One for each argument of the call.
    pub parameters: Parameters,
}

/// The parameters that `count` positional arguments would fill, if the function takes that many.
pub(crate) fn parameters(function: &Function, count: usize) -> Option<Parameters> {
    let declared = &*function.arguments;
    match declared.split_last() {
        Some((_, fixed)) if function.variadic != 0 && count >= declared.len() => Some(
            fixed.iter().copied().chain(std::iter::repeat(function.variadic)).take(count).collect(),
        ),
        _ if count + function.optional >= declared.len() => declared.get(..count).map(Into::into),
        _ => None,
    }
}

pub(crate) fn is_exact(parameters: &[Oid], arguments: &[Ty]) -> bool {
    parameters.iter().map(|oid| Ty::Known(*oid)).eq(arguments.iter().copied())
}

/// Keeps only the exact matches that come first on the path, if there are any.
pub(crate) fn keep_exact<T>(candidates: &mut Vec<Candidate<T>>, arguments: &[Ty]) -> bool {
    let is_exact = |candidate: &Candidate<T>| is_exact(&candidate.parameters, arguments);
    let first = candidates.iter().filter(|c| is_exact(c)).map(|candidate| candidate.rank).min();
    if let Some(rank) = first {
        candidates.retain(|candidate| candidate.rank == rank && is_exact(candidate));
    }
    first.is_some()
}

/// Postgres's `func_select_candidate`, as far as the argument types are known.
pub(crate) fn keep_best<T>(
    catalog: &Catalog,
    candidates: &mut Vec<Candidate<T>>,
    arguments: &[Ty],
) {
    let fit = |candidate: &Candidate<T>| {
        let each = arguments.iter().zip(&candidate.parameters);
        each.map(|(ty, parameter)| catalog.fit(*ty, *parameter)).min().unwrap_or(Fit::Yes)
    };
    candidates.retain(|candidate| fit(candidate) != Fit::No);
    if candidates.len() < 2 || arguments.contains(&Ty::Opaque) {
        return;
    }
    let score = |candidate: &Candidate<T>| Score::of(catalog, arguments, &candidate.parameters);
    let certain = candidates.iter().filter(|candidate| fit(candidate) == Fit::Yes);
    if let Some(best) = certain.map(score).max() {
        candidates.retain(|candidate| score(candidate) >= best);
    }
}

/// Postgres's tie-breakers, in its order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    exact: usize,
    preferred: usize,
    /// Literals go to `text` wherever some candidate takes it.
    takes_literals_as_text: bool,
}

impl Score {
    fn of(catalog: &Catalog, arguments: &[Ty], parameters: &[Oid]) -> Self {
        let mut score = Self { takes_literals_as_text: true, ..Self::default() };
        for (argument, &parameter) in arguments.iter().zip(parameters) {
            let Ty::Known(oid) = *argument else {
                score.takes_literals_as_text &= parameter == TEXT;
                continue;
            };
            let base = catalog.base(oid);
            let types = catalog.types.get(base).zip(catalog.types.get(parameter));
            if base == parameter {
                score.exact += 1;
            } else if types.is_some_and(|(from, to)| to.preferred && to.category == from.category) {
                score.preferred += 1;
            }
        }
        score
    }
}
