//! The tokens of MLIR and HLO text, and errors that show a place in it.

use std::fmt::Display;

use pjrt_cpu_ir::{Error, Location, Result};

use crate::generic::Attr;

/// A position in a text. Every method passes over white space and comments first.
#[derive(Clone, Debug)]
pub struct Scanner<'a> {
    source: &'a str,
    position: usize,
    /// An earlier position, its line and that line's start, so that counting lines takes linear time.
    counted: (usize, usize, usize),
}

/// What a parser needs to read lists with its scanner.
pub trait Scan<'a>: Sized {
    /// The scanner.
    fn scanner(&mut self) -> &mut Scanner<'a>;

    /// Reads items that are separated by commas, between two delimiters.
    fn each(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.scanner().expect(open)?;
        while !self.scanner().eat(close) {
            item(self)?;
            if !self.scanner().eat(",") && !self.scanner().sees(close) {
                return Err(self.scanner().expected(format_args!("`,` or `{close}`")));
            }
        }
        Ok(())
    }

    /// Like [`Scan::each`], and collects the items.
    fn list<T>(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.each(open, close, |parser| item(parser).map(|item| items.push(item)))?;
        Ok(items)
    }
}

impl<'a> Scan<'a> for Scanner<'a> {
    fn scanner(&mut self) -> &mut Self {
        self
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

impl<'a> Scanner<'a> {
    /// A scanner at the start of a text, after any byte-order mark.
    pub fn new(source: &'a str) -> Self {
        Self { source: source.strip_prefix('\u{feff}').unwrap_or(source), position: 0, counted: (0, 1, 0) }
    }

    /// The whole text.
    pub fn source(&self) -> &'a str {
        self.source
    }

    /// Where the next token starts.
    #[inline]
    pub fn offset(&mut self) -> usize {
        if self.source.as_bytes().get(self.position).is_some_and(|&byte| byte <= b' ' || byte == b'/') {
            self.skip_space();
        }
        self.position
    }

    fn skip_space(&mut self) {
        loop {
            let rest = &self.source.as_bytes()[self.position..];
            self.position += match rest {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                [b'/', b'/', ..] => rest.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(rest.len()),
                [b'/', b'*', ..] => self.source[self.position + 2..].find("*/").map_or(rest.len(), |length| length + 4),
                _ => return,
            };
        }
    }

    /// Goes to a position that [`Scanner::offset`] gave.
    pub fn seek(&mut self, offset: usize) {
        self.position = offset;
    }

    /// The text from the next token on.
    pub fn rest(&mut self) -> &'a str {
        &self.source[self.offset()..]
    }

    /// The first byte of the next token.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        self.source.as_bytes().get(self.offset()).copied()
    }

    /// Whether this byte follows with nothing in between.
    pub fn touches(&self, byte: u8) -> bool {
        self.source.as_bytes().get(self.position) == Some(&byte)
    }

    /// Whether these characters come next.
    #[inline]
    pub fn sees(&mut self, token: &str) -> bool {
        self.source.as_bytes()[self.offset()..].starts_with(token.as_bytes())
    }

    /// Passes over these characters if they come next.
    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.sees(token);
        self.position += if found { token.len() } else { 0 };
        found
    }

    /// Passes over these characters, which must come next.
    #[inline]
    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(format_args!("`{token}`"))) }
    }

    /// Takes the longest run of ASCII characters that pass a test.
    pub fn run(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().position(|byte| !(byte.is_ascii() && belongs(byte))).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    /// The next word, or nothing, without taking it.
    pub fn peek_word(&mut self) -> &'a str {
        let start = self.offset();
        let word = self.run(is_word_byte);
        self.position = start;
        word
    }

    /// Takes the next word if it is this one.
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.sees(word) && self.peek_word() == word && self.eat(word)
    }

    /// Takes a word.
    pub fn word(&mut self) -> Result<&'a str> {
        let word = self.run(is_word_byte);
        if word.is_empty() { Err(self.expected("a name")) } else { Ok(word) }
    }

    /// Takes a word that may hold hyphens.
    pub fn name(&mut self) -> Result<&'a str> {
        let name = self.run(|byte| is_word_byte(byte) || byte == b'-');
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name) }
    }

    /// Takes the characters of a number, or of a word such as `true` or `-inf`.
    pub fn numeral(&mut self) -> &'a str {
        self.run(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-'))
    }

    /// Takes a decimal integer.
    pub fn integer(&mut self) -> Result<i64> {
        let start = self.offset();
        self.run(|byte| byte.is_ascii_digit() || byte == b'-').parse().map_err(|_| {
            self.position = start;
            self.expected("an integer of 64 bits")
        })
    }

    /// Takes a quoted string, and gives its contents with their escapes as they stand.
    pub fn raw_string(&mut self) -> Result<&'a str> {
        let start = self.offset();
        self.expect("\"")?;
        loop {
            let Some(length) = self.source[self.position..].find('"') else {
                return Err(self.error_at(start, Error::invalid("the string has no end")));
            };
            self.position += length + 1;
            let contents = &self.source[start + 1..self.position - 1];
            if contents.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0 {
                return Ok(contents);
            }
        }
    }

    /// Takes a quoted string. A backslash and digits stand for a byte: MLIR has two in base 16, HLO three in base 8.
    pub fn string(&mut self, radix: u32) -> Result<Attr<'a>> {
        let start = self.offset();
        let raw = self.raw_string()?;
        if !raw.contains('\\') {
            return Ok(Attr::Text(raw));
        }
        let bytes = unescape(raw.as_bytes(), radix).ok_or_else(|| Error::invalid("the string has an unknown escape"));
        bytes.map(|bytes| Attr::Bytes(bytes.into())).map_err(|error| self.error_at(start, error))
    }

    /// Passes over a string, a group in any kind of brackets, or else one character, and gives its text.
    pub fn skip_group(&mut self) -> Result<&'a str> {
        let (start, mut depth) = (self.offset(), 0usize);
        loop {
            match self.rest().as_bytes() {
                [] => return Err(self.error_at(start, Error::invalid("the text ends before this is closed"))),
                [b'"', ..] => drop(self.raw_string()?),
                [b'-', b'>', ..] | [b'<' | b'>', b'=', ..] if depth > 0 => self.position += 2,
                [byte, ..] => {
                    depth += usize::from(b"([{<".contains(byte));
                    depth = depth.saturating_sub(usize::from(b")]}>".contains(byte)));
                    self.position = self.source.ceil_char_boundary(self.position + 1);
                    if depth > 0 {
                        self.run(|byte| {
                            byte.is_ascii_alphanumeric() || matches!(byte, b' ' | b',' | b'.' | b'+' | b'_')
                        });
                    }
                }
            }
            if depth == 0 {
                return Ok(&self.source[start..self.position]);
            }
        }
    }

    /// The line and the column of the next token.
    pub fn location(&mut self) -> Location {
        let offset = self.offset();
        let (from, mut line, mut line_start) = self.counted;
        if offset < line_start {
            line -= self.source[offset..line_start].matches('\n').count();
            line_start = self.source[..offset].rfind('\n').map_or(0, |at| at + 1);
        }
        for (at, _) in self.source[from.min(offset)..offset].match_indices('\n') {
            (line, line_start) = (line + 1, from + at + 1);
        }
        self.counted = (offset, line, line_start);
        Location::new(format!("line {line}, column {}", offset - line_start + 1))
    }

    /// An error that says what should have come next.
    pub fn expected(&mut self, what: impl Display) -> Error {
        let found = match (self.peek_word(), self.rest().chars().next()) {
            (_, None) => "the end of the text".to_owned(),
            ("", Some(character)) => format!("`{}`", character.escape_debug()),
            (word, _) => format!("`{word:.40}`"),
        };
        self.error_at(self.position, Error::invalid(format!("expected {what}, but found {found}")))
    }

    /// Adds a place in the text to an error.
    pub fn error_at(&self, offset: usize, error: Error) -> Error {
        let location = Self { position: offset, ..self.clone() }.location();
        with_excerpt(error.context(location.as_str().unwrap_or_default()), self.source, offset)
    }
}

/// Adds the line around an offset to an error, with a caret under the offset.
pub fn with_excerpt(error: Error, source: &str, offset: usize) -> Error {
    const SHOWN_BYTES: usize = 100;
    let offset = source.floor_char_boundary(offset);
    let before = &source[source.ceil_char_boundary(offset.saturating_sub(SHOWN_BYTES))..offset];
    let before = before.rsplit(['\n', '\r']).next().unwrap_or_default().replace('\t', " ");
    let after =
        source[offset..source.floor_char_boundary(offset + SHOWN_BYTES)].split(['\n', '\r']).next().unwrap_or_default();
    let indent = " ".repeat(before.chars().count());
    Error::new(error.kind(), format!("{error}\n  {before}{after}\n  {indent}^"))
}

fn unescape(mut raw: &[u8], radix: u32) -> Option<Vec<u8>> {
    let digits = if radix == 8 { 3 } else { 2 };
    let mut bytes = Vec::with_capacity(raw.len());
    loop {
        let (byte, length) = match raw {
            [] => return Some(bytes),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte @ (b'\\' | b'"' | b'\''), ..] => (*byte, 2),
            [b'\\', rest @ ..] => {
                (u8::from_str_radix(str::from_utf8(rest.get(..digits)?).ok()?, radix).ok()?, 1 + digits)
            }
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        raw = &raw[length..];
    }
}
