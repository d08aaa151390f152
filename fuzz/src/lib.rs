//! What each fuzz target asserts. The integration tests run these on their seeds.
//!
//! A `check` panics on a broken invariant. It returns whether the input was good enough to reach
//! the main ones, so that a test can tell a target that has gone blind.

mod backend;
mod catalog;
pub mod conduit;
pub mod cursors;
pub mod ini;
pub mod relay;
pub mod shapes;
pub mod splicing;

/// The input, as a source of decisions. Once it is used up, each is the first choice.
struct Dice<'a>(arbitrary::Unstructured<'a>);

impl<'a> Dice<'a> {
    fn new(data: &'a [u8]) -> Self {
        Self(arbitrary::Unstructured::new(data))
    }

    fn below(&mut self, count: usize) -> usize {
        self.0.choose_index(count).unwrap()
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn is_spent(&self) -> bool {
        self.0.is_empty()
    }
}
