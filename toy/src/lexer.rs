//! Text to tokens.

use crate::source::{Result, Span};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Name(String),
    Int(u64),
    Float(f64),
    Byte(u8),
    Text(String),
    /// A keyword or a mark.
    Symbol(&'static str),
    End,
}

const KEYWORDS: &str =
    "as become break continue else enum extern false fn for if in let match return struct true var while";
/// Each comes before those that it starts with.
const MARKS: &str = "... ..= <<= >>= .. -> => == != <= >= && || << >> += -= *= /= %= &= |= ^= + - * / % & | ^ ! < > = ( ) [ ] { } , ; : .";

/// All tokens of `text`, up to and including [`Token::End`].
pub fn tokenize(text: &str) -> Result<Vec<(Token, Span)>> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_start();
        let start = text.len() - rest.len();
        if rest.starts_with("//") {
            rest = rest.trim_start_matches(|letter| !matches!(letter, '\n' | '\r'));
        } else if let Some(first) = rest.chars().next() {
            let (token, length) = next(first, rest);
            let span = Span { start, end: start + length };
            tokens.push((token.or_else(|message| span.error(message))?, span));
            rest = &rest[length..];
        } else {
            let end = tokens.last().map_or(0, |(_, last)| last.end);
            tokens.push((Token::End, Span { start: end, end }));
            return Ok(tokens);
        }
    }
}

/// A token or a complaint, and its length.
type Lexed = (std::result::Result<Token, &'static str>, usize);

fn next(first: char, text: &str) -> Lexed {
    match first {
        '0'..='9' => number(text),
        '"' | '\'' => quoted(first, text),
        _ if first.is_alphabetic() || first == '_' => {
            let word = &text[..word_length(text)];
            let keyword = KEYWORDS.split(' ').find(|&keyword| keyword == word);
            (Ok(keyword.map_or_else(|| Token::Name(word.into()), Token::Symbol)), word.len())
        }
        _ => match MARKS.split(' ').find(|&mark| text.starts_with(mark)) {
            Some(mark) => (Ok(Token::Symbol(mark)), mark.len()),
            None => (Err("this character has no meaning"), first.len_utf8()),
        },
    }
}

fn word_length(text: &str) -> usize {
    text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len())
}

fn number(text: &str) -> Lexed {
    let mut length = word_length(text);
    while !text.starts_with("0x")
        && matches!(text.as_bytes()[length - 1..], [_, b'.', b'0'..=b'9', ..] | [b'e', b'+' | b'-', ..])
    {
        length += 1 + word_length(&text[length + 1..]);
    }
    let digits = text[..length].replace('_', "");
    let token = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(Token::Int),
        None if digits.contains(['.', 'e']) => digits.parse().ok().map(Token::Float),
        None => digits.parse().ok().map(Token::Int),
    };
    (token.ok_or("this is not a number of at most 64 bits"), length)
}

fn quoted(quote: char, text: &str) -> Lexed {
    let (mut contents, mut letters) = (String::new(), text.char_indices().skip(1));
    while let Some((at, letter)) = letters.next().filter(|&(_, letter)| !matches!(letter, '\n' | '\0')) {
        match (letter, contents.as_bytes()) {
            ('"', _) if quote == '"' => return (Ok(Token::Text(contents)), at + 1),
            ('\'', &[byte]) if quote == '\'' => return (Ok(Token::Byte(byte)), at + 1),
            ('\'', _) if quote == '\'' => return (Err("single quotes hold exactly one byte"), at + 1),
            ('\\', _) => match letters.next() {
                Some((_, 'n')) => contents.push('\n'),
                Some((_, 't')) => contents.push('\t'),
                Some((_, same @ ('\\' | '"' | '\''))) => contents.push(same),
                _ => return (Err("the escapes are `\\n`, `\\t`, `\\\\` and the two quotes"), at + 1),
            },
            _ => contents.push(letter),
        }
    }
    (Err("this quote is not closed on its line"), 1)
}
