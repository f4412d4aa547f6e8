//! Just enough of SQL's lexical rules to tell where a statement ends, and which constants it holds.

use itertools::Itertools;

/// A statement's shape is cut in the middle, where its columns are, to this many characters.
const LONGEST_SHAPE: usize = 240;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    Mysql,
}

#[derive(Default)]
pub struct Statement {
    /// Where it starts in its message.
    pub start: usize,
    /// With its comments and its semicolon.
    pub source: Vec<u8>,
    /// Its first three keywords or names, in lower case unless they were quoted.
    pub opening: Vec<Vec<u8>>,
    pub constants: Vec<Vec<u8>>,
}

enum Token {
    Word,
    QuotedName(Vec<u8>),
    Constant(Vec<u8>),
    Comment,
    End,
    Other,
}

/// What `--match` is compared with: lower case, with no identifier quotes, and one space for any run of white space.
pub fn normalise(text: &[u8]) -> String {
    String::from_utf8_lossy(text).to_lowercase().replace(['"', '`'], "").split_whitespace().join(" ")
}

impl Dialect {
    pub fn statements(self, sql: &[u8]) -> Vec<Statement> {
        let (mut all, mut statement, mut at) = (Vec::new(), Statement::default(), 0);
        for (token, text) in self.tokens(sql) {
            at += text.len();
            let ends = matches!(token, Token::End) || at == sql.len();
            match token {
                Token::Word if statement.opening.len() < 3 => statement.opening.push(text.to_ascii_lowercase()),
                Token::QuotedName(name) if statement.opening.len() < 3 => statement.opening.push(name),
                Token::Constant(value) => statement.constants.push(value),
                _ => {}
            }
            if ends && !statement.opening.is_empty() {
                statement.source = sql[statement.start..at].into();
                all.push(std::mem::replace(&mut statement, Statement { start: at, ..Statement::default() }));
            }
        }
        // A comment after the last semicolon, where tracing libraries put their tags, is that statement's.
        if let Some(last) = all.last_mut() {
            last.source.extend(&sql[statement.start..]);
        }
        all
    }

    /// The text with `?` for each constant, and no comments.
    pub fn shape(self, sql: &[u8]) -> String {
        let parts = self.tokens(sql).map(|(token, text)| match token {
            Token::Constant(_) => b"?",
            Token::Comment | Token::End => b" ",
            Token::Word | Token::QuotedName(_) | Token::Other => text,
        });
        let shape = String::from_utf8_lossy(&parts.collect_vec().concat()).split_whitespace().join(" ");
        match shape.chars().count() {
            ..=LONGEST_SHAPE => shape,
            _ => {
                let (start, end) = (shape.chars().take(LONGEST_SHAPE / 4), shape.chars().tail(LONGEST_SHAPE * 3 / 4));
                start.chain(" ... ".chars()).chain(end).collect()
            }
        }
    }

    fn tokens(self, mut sql: &[u8]) -> impl Iterator<Item = (Token, &[u8])> {
        std::iter::from_fn(move || {
            let (token, length) = (!sql.is_empty()).then(|| self.token(sql))?;
            Some((token, sql.split_off(..length)?))
        })
    }

    /// The token at the start of `text`, which is not empty, and its length.
    fn token(self, text: &[u8]) -> (Token, usize) {
        let until =
            |from: usize, fits: fn(u8) -> bool| from + text[from..].iter().take_while(|&&byte| fits(byte)).count();
        let is_mysql = self == Self::Mysql;
        match *text {
            [b';', ..] => (Token::End, 1),
            [b'-', b'-', next, ..] if is_mysql && next > b' ' => (Token::Other, 1),
            [b'-', b'-', ..] => (Token::Comment, until(2, |byte| byte != b'\n' && byte != b'\r')),
            [b'#', ..] if is_mysql => (Token::Comment, until(1, |byte| byte != b'\n')),
            [b'/', b'*', ..] => (Token::Comment, comment_length(text, !is_mysql)),
            [b'`', ..] if is_mysql => quoted(text, 0, false, Token::QuotedName),
            [b'"', ..] if !is_mysql => quoted(text, 0, false, Token::QuotedName),
            [b'\'' | b'"', ..] => quoted(text, 0, is_mysql, Token::Constant),
            [b'e' | b'E', b'\'', ..] => quoted(text, 1, true, Token::Constant),
            [b'$', ..] if !is_mysql => match until(1, is_in_word) {
                end if text.get(end) == Some(&b'$') => {
                    let (tag, rest) = text.split_at(end + 1);
                    let inside = &rest[..memchr::memmem::find(rest, tag).unwrap_or(rest.len())];
                    (Token::Constant(inside.into()), text.len().min(inside.len() + 2 * tag.len()))
                }
                // A parameter, such as $1.
                end => (Token::Other, end),
            },
            [b'0'..=b'9', ..] => {
                let end = until(0, is_in_word);
                (Token::Constant(text[..end].into()), end)
            }
            [first, ..] if is_in_word(first) => (Token::Word, until(0, |byte| is_in_word(byte) || byte == b'$')),
            _ => (Token::Other, 1),
        }
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The quote `opens` at this place. One inside is written twice, or after a backslash if those `escape`.
fn quoted(text: &[u8], opens: usize, escape: bool, token: fn(Vec<u8>) -> Token) -> (Token, usize) {
    let (quote, mut at, mut inside) = (text[opens], opens + 1, Vec::new());
    loop {
        let (byte, length) = match text[at..] {
            [] => return (Token::Constant(Vec::new()), at),
            [first, second, ..] if first == quote && second == quote => (quote, 2),
            [first, ..] if first == quote => return (token(inside), at + 1),
            [b'\\', next, ..] if escape => {
                let special = b"0nrtbZ".iter().position(|&letter| letter == next);
                (special.map_or(next, |place| b"\0\n\r\t\x08\x1a"[place]), 2)
            }
            [first, ..] => (first, 1),
        };
        inside.push(byte);
        at += length;
    }
}

fn comment_length(text: &[u8], nests: bool) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match text[at..] {
            [b'/', b'*', ..] if nests => (depth + 1, at + 2),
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

    fn texts(all: &[Vec<u8>]) -> Vec<&str> {
        all.iter().map(|text| str::from_utf8(text).unwrap()).collect()
    }

    #[test]
    fn a_semicolon_ends_a_statement_only_outside_quotes_and_comments() {
        let sql = br#"SELECT 'a;''b', E'\';', $x$;$$ $x$, $1, t1.c2 /* ; /* ; */ ; */ -- ;
            FROM ";" LIMIT 10;; Execute "Mixed"(7); -- tag"#;
        let [first, second] = Dialect::Postgres.statements(sql).into_iter().collect_array().unwrap();
        assert_eq!(texts(&first.constants), ["a;'b", "';", ";$$ ", "10"]);
        assert_eq!(texts(&second.opening), ["execute", "Mixed"]);
        assert_eq!(second.source, br#"; Execute "Mixed"(7); -- tag"#);

        let sql = b"SELECT 'a\\';', \";\", 1--2, `;` /* /* */ # ;\nFROM $t; DO 3";
        let [first, second] = Dialect::Mysql.statements(sql).into_iter().collect_array().unwrap();
        assert_eq!(texts(&first.constants), ["a';", ";", "1", "2"]);
        assert_eq!(&sql[second.start..], b" DO 3");
    }

    #[test]
    fn a_shape_shows_no_constant_and_no_comment() {
        let postgres =
            Dialect::Postgres.shape(b"SELECT \"a\" /* 7 */ FROM t2\n WHERE b = 'x' AND c = $1 + 1.5 OR $$y$$ = 'cut");
        assert_eq!(postgres, "SELECT \"a\" FROM t2 WHERE b = ? AND c = $1 + ?.? OR ? = ?");
        assert_eq!(Dialect::Mysql.shape(b"SELECT `a`, \"x\", 0xAB # 7"), "SELECT `a`, ?, ?");
    }

    proptest::proptest! {
        #[test]
        fn no_text_is_lost_whatever_it_is(sql in r#"[a-eé1$'"`#\\;/*\- \n]{0,24}"#) {
            for dialect in [Dialect::Postgres, Dialect::Mysql] {
                let sources = dialect.statements(sql.as_bytes()).into_iter().map(|statement| statement.source).concat();
                assert!(sources.is_empty() || sources == sql.as_bytes());
            }
        }
    }
}
