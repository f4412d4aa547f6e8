//! Just enough of PostgreSQL's lexical rules to tell where a statement ends, and which constants it holds.

use std::borrow::Cow;

#[derive(Default)]
pub struct Statement<'a> {
    /// With its comments and its semicolon.
    pub text: &'a str,
    /// Its first two keywords or names, in lower case unless they were quoted.
    pub opening: Vec<String>,
    pub constants: Vec<Cow<'a, str>>,
}

enum Token<'a> {
    Word(&'a str),
    QuotedName(Cow<'a, str>),
    Constant(Cow<'a, str>),
    End,
    Other,
}

pub fn statements(sql: &str) -> Vec<Statement<'_>> {
    let (mut all, mut statement, mut start, mut at) = (Vec::new(), Statement::default(), 0, 0);
    while at < sql.len() {
        let (token, length) = token(&sql[at..]);
        at += length;
        let ends = matches!(token, Token::End) || at == sql.len();
        match token {
            Token::Word(word) if statement.opening.len() < 2 => statement.opening.push(word.to_ascii_lowercase()),
            Token::QuotedName(name) if statement.opening.len() < 2 => statement.opening.push(name.into()),
            Token::Constant(value) => statement.constants.push(value),
            _ => {}
        }
        if ends && !statement.opening.is_empty() {
            all.push(Statement { text: &sql[start..at], ..std::mem::take(&mut statement) });
            start = at;
        }
    }
    // A comment after the last semicolon, where tracing libraries put their tags, is that statement's.
    if let Some(last) = all.last_mut() {
        last.text = &sql[start - last.text.len()..];
    }
    all
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

/// The token at the start of `text`, which is not empty, and its length.
fn token(text: &str) -> (Token<'_>, usize) {
    let until =
        |from: usize, fits: fn(char) -> bool| text[from..].find(|c| !fits(c)).map_or(text.len(), |end| from + end);
    match text.as_bytes() {
        [b';', ..] => (Token::End, 1),
        [b'-', b'-', ..] => (Token::Other, until(2, |c| c != '\n' && c != '\r')),
        [b'/', b'*', ..] => (Token::Other, comment_length(text.as_bytes())),
        [b'"', ..] => quoted(text, 0, Token::QuotedName),
        [b'\'', ..] => quoted(text, 0, Token::Constant),
        [b'e' | b'E', b'\'', ..] => quoted(text, 1, Token::Constant),
        [b'$', ..] => match until(1, is_in_word) {
            end if text[end..].starts_with('$') => {
                let (tag, rest) = text.split_at(end + 1);
                let inside = rest.split_once(tag).map_or(rest, |(inside, _)| inside);
                (Token::Constant(inside.into()), text.len().min(inside.len() + 2 * tag.len()))
            }
            // A parameter, such as $1.
            end => (Token::Other, end),
        },
        [b'0'..=b'9', ..] => {
            let end = until(0, is_in_word);
            (Token::Constant(text[..end].into()), end)
        }
        _ if text.starts_with(is_in_word) => {
            let end = until(0, |c| is_in_word(c) || c == '$');
            (Token::Word(&text[..end]), end)
        }
        _ => (Token::Other, 1),
    }
}

/// A quote inside is written twice. After an `E`, which puts the opening quote at 1, a backslash escapes too.
fn quoted<'a>(text: &'a str, opens: usize, token: fn(Cow<'a, str>) -> Token<'a>) -> (Token<'a>, usize) {
    let (quote, mut at) = (&text[opens..=opens], opens + 1);
    while let Some(&byte) = text.as_bytes().get(at) {
        let is_quote = byte == quote.as_bytes()[0];
        if is_quote && !text[at + 1..].starts_with(quote) {
            let inside = &text[opens + 1..at];
            let inside =
                if inside.contains(quote) { inside.replace(&quote.repeat(2), quote).into() } else { inside.into() };
            return (token(inside), at + 1);
        }
        at += if is_quote || (opens == 1 && byte == b'\\') { 2 } else { 1 };
    }
    (Token::Other, text.len())
}

/// Comments nest.
fn comment_length(text: &[u8]) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match text[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            [_, ..] => (depth, at + 1),
            [] => break,
        };
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

    #[test]
    fn a_semicolon_ends_a_statement_only_outside_quotes_and_comments() {
        let sql = r#"SELECT 'a;''b', E'\';', $x$;$$ $x$, $1, t1.c2 /* ; /* ; */ ; */ -- ;
            FROM ";" LIMIT 10;; Execute "Mixed"(7); -- tag"#;
        let [first, second] = statements(sql).into_iter().collect_array().unwrap();
        assert_eq!(first.constants, ["a;'b", r"\';", ";$$ ", "10"]);
        assert_eq!(
            (second.opening.join(" "), second.text),
            ("execute Mixed".into(), r#"; Execute "Mixed"(7); -- tag"#)
        );
    }

    proptest::proptest! {
        #[test]
        fn no_text_is_lost_whatever_it_is(sql in r#"[a-eé1$'"\\;/*\- \n]{0,24}"#) {
            let texts = statements(&sql).iter().map(|statement| statement.text).join("");
            assert!(texts.is_empty() || texts == sql);
        }
    }
}
