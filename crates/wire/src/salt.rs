//! Gives every name a salt that a stranger cannot foresee. The key outlives the process, or else a
//! restart would show which names have a stored verifier, whose salt stays the same.

use ring::hmac;

#[derive(Clone)]
pub(crate) struct SaltKey(hmac::Key);

impl SaltKey {
    pub(crate) fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA512, secret))
    }

    pub(crate) fn salt(&self, name: &str, length: usize) -> Vec<u8> {
        self.sign("salt", name).as_ref().iter().copied().cycle().take(length).collect()
    }

    /// The same item for the same name.
    pub(crate) fn choose<'a, T>(&self, name: &str, items: &'a [T]) -> Option<&'a T> {
        let number = u32::from_be_bytes(*self.sign("choice", name).as_ref().first_chunk()?);
        items.get((number as usize).checked_rem(items.len())?)
    }

    /// The process id that goes with a cancel key. It is positive.
    pub(crate) fn process_id(&self, cancel_key: &[u8]) -> i32 {
        let tag = hmac::sign(&self.0, &[b"cancel:", cancel_key].concat());
        let number = tag.as_ref().first_chunk().map_or(0, |it| i32::from_be_bytes(*it));
        (number & i32::MAX).max(1)
    }

    fn sign(&self, purpose: &str, name: &str) -> hmac::Tag {
        hmac::sign(&self.0, format!("{purpose}:{name}").as_bytes())
    }
}
