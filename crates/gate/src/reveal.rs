//! An agent's text as a person must see it to judge it.

/// With a mark in the place of each character that is invisible or reorders its neighbours, by which
/// code could pass for a comment.
pub fn revealed(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let is_hidden = c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}');
        if is_hidden { shown.push_str(&format!("<U+{:04X}>", u32::from(c))) } else { shown.push(c) }
    }
    shown
}
