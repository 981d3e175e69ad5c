//! llama.cpp's GBNF, rewritten as Lark with exactly the same language.
//!
//! GBNF has no lexer, and llguidance's is greedy. So a grammar without recursion becomes one regular expression, and
//! any other gets a lexeme for each character.

use std::collections::BTreeMap;

const MOST_RULES: usize = 10_000;
/// llguidance takes no more than 30.
const MOST_NESTING: usize = 24;
/// The most rules, each named by the one before, that become one regular expression.
const LONGEST_CHAIN: usize = 64;
/// As in llama.cpp.
const MOST_REPEATS: usize = 2000;
/// Stands for the first letter of a rule's name, whose case tells Lark whether it is a regular expression.
const INITIAL: char = '\0';

type Result<T> = std::result::Result<T, String>;

/// `token` finds the id of a token's name.
pub fn to_lark(source: &str, token: &dyn Fn(&str) -> Option<u32>) -> Result<String> {
    let source = source.trim_start_matches('\u{feff}');
    let mut parser = Parser { rest: source, token, numbers: BTreeMap::new(), named: Vec::new(), has_tokens: false };
    let root = parser.number("root")?;
    let mut rules = BTreeMap::new();
    while parser.skip_space(true).is_some() {
        let (number, rule) = parser.rule().map_err(|problem| {
            let line = 1 + source[..source.len() - parser.rest.len()].matches('\n').count();
            format!("{problem} in line {line}")
        })?;
        rules.insert(number, rule);
    }
    if let Some((name, _)) = parser.numbers.iter().find(|(_, number)| !rules.contains_key(number)) {
        return Err(format!("it has no rule `{name}`"));
    }
    let rules = Vec::from_iter(rules.into_values());
    let is_regular = !parser.has_tokens && height(&rules, root, 0, &mut vec![None; rules.len()]).is_some();
    // Only rules that `root` reaches are compiled, so the others may be recursive.
    let lines = (0..).zip(&rules).map(|(number, rule)| format!("{INITIAL}{number}: {}\n", rule.lark));
    let lark = format!("start: {INITIAL}{root}\n{}", String::from_iter(lines));
    Ok(lark.replace(INITIAL, if is_regular { "R" } else { "r" }))
}

struct Rule {
    lark: String,
    named: Vec<usize>,
}

/// The longest chain of rules from this one on. `None` if it is too long for a regular expression, or endless.
fn height(rules: &[Rule], number: usize, depth: usize, known: &mut [Option<usize>]) -> Option<usize> {
    if known[number].is_none() && depth < LONGEST_CHAIN {
        let mut named = rules[number].named.iter();
        known[number] =
            Some(named.try_fold(1, |most, &next| Some(most.max(1 + height(rules, next, depth + 1, known)?)))?);
    }
    known[number].filter(|&height| height <= LONGEST_CHAIN)
}

struct Parser<'a> {
    rest: &'a str,
    token: &'a dyn Fn(&str) -> Option<u32>,
    numbers: BTreeMap<&'a str, usize>,
    /// The rules that the present one names.
    named: Vec<usize>,
    has_tokens: bool,
}

impl<'a> Parser<'a> {
    fn rule(&mut self) -> Result<(usize, Rule)> {
        let name = self.take_while(is_name);
        self.skip_space(false);
        if name.is_empty() || !self.eat("::=") {
            return Err("expected a name and `::=`".into());
        }
        self.skip_space(true);
        let lark = self.alternatives(0)?;
        match self.skip_space(false) {
            None | Some('\r' | '\n') => Ok((self.number(name)?, Rule { lark, named: std::mem::take(&mut self.named) })),
            Some(other) => Err(format!("unexpected {other:?}")),
        }
    }

    /// Outside brackets, a line's end is the rule's, unless it follows a `|`.
    fn alternatives(&mut self, depth: usize) -> Result<String> {
        let mut sequences = vec![self.sequence(depth)?];
        while self.eat("|") {
            self.skip_space(true);
            sequences.push(self.sequence(depth)?);
        }
        Ok(sequences.join(" | "))
    }

    fn sequence(&mut self, depth: usize) -> Result<String> {
        let mut items = Vec::new();
        while let Some(mut item) = self.item(depth)? {
            let mut repeats = 0;
            while let Some(count) = self.repetition(depth)? {
                (item, repeats) = (if repeats == 0 { item + &count } else { format!("({item}){count}") }, repeats + 1);
                check_nesting(depth + repeats)?;
            }
            items.push(item);
        }
        Ok(if items.is_empty() { r#""""#.to_owned() } else { items.join(" ") })
    }

    fn item(&mut self, depth: usize) -> Result<Option<String>> {
        Ok(Some(match self.skip_space(depth > 0) {
            _ if self.eat("\"") => self.literal()?,
            _ if self.eat("[") => self.class()?,
            _ if self.eat(".") => "/(?s:.)/".to_owned(),
            _ if self.eat("<") => format!("<[{}]>", self.token()?),
            _ if self.eat("!<") => format!("<[^{}]>", self.token()?),
            _ if self.eat("(") => {
                check_nesting(depth + 1)?;
                let inner = self.alternatives(depth + 1)?;
                self.eat(")").then(|| format!("({inner})")).ok_or("expected `)`")?
            }
            Some(first) if is_name(first) => {
                let name = self.take_while(is_name);
                let number = self.number(name)?;
                self.named.push(number);
                format!("{INITIAL}{number}")
            }
            _ => return Ok(None),
        }))
    }

    fn repetition(&mut self, depth: usize) -> Result<Option<String>> {
        self.skip_space(depth > 0);
        if let Some(sign) = ["*", "+", "?"].into_iter().find(|sign| self.eat(sign)) {
            return Ok(Some(sign.to_owned()));
        }
        if !self.eat("{") {
            return Ok(None);
        }
        let counts = self.take_while(|c| c != '}' && c != '\n');
        let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
        let count = |text: &str| text.trim().parse::<usize>().ok().filter(|&count| count <= MOST_REPEATS);
        match (count(least), count(most), self.eat("}")) {
            (Some(least), Some(most), true) if least <= most => Ok(Some(format!("{{{least},{most}}}"))),
            (Some(least), None, true) if most.trim().is_empty() => Ok(Some(format!("{{{least},}}"))),
            _ => Err(format!("expected {{n}}, {{n,}} or {{n,m}} with n ≤ m ≤ {MOST_REPEATS}")),
        }
    }

    fn literal(&mut self) -> Result<String> {
        let mut characters = Vec::new();
        while !self.eat("\"") {
            characters.push(format!("/{}/", escaped(self.character()?)));
        }
        Ok(if characters.is_empty() { r#""""#.to_owned() } else { format!("({})", characters.join(" ")) })
    }

    fn class(&mut self) -> Result<String> {
        let mut class = String::from(if self.eat("^") { "^" } else { "" });
        while !self.eat("]") {
            let first = self.character()?;
            let last = if !self.rest.starts_with("-]") && self.eat("-") { self.character()? } else { first };
            if last < first {
                return Err(format!("the range from {first:?} to {last:?} is empty"));
            }
            class += &format!("{}-{}", escaped(first), escaped(last));
        }
        if class.len() <= 1 { Err("a class of characters is empty".into()) } else { Ok(format!("/[{class}]/")) }
    }

    /// After the `<` of `<[id]>` or `<name>`.
    fn token(&mut self) -> Result<u32> {
        let name = self.take_while(|c| c != '>' && c != '\n');
        let id = name.strip_prefix('[').and_then(|id| id.strip_suffix(']')?.parse().ok());
        self.has_tokens = true;
        let id = id.or_else(|| (self.token)(&format!("<{name}>"))).filter(|_| self.eat(">"));
        id.ok_or_else(|| format!("the model has no token <{name:.60}>"))
    }

    fn character(&mut self) -> Result<char> {
        let first = self.next()?;
        let digits = match if first == '\\' { self.next()? } else { return Ok(first) } {
            'x' => 2,
            'u' => 4,
            'U' => 8,
            't' => return Ok('\t'),
            'r' => return Ok('\r'),
            'n' => return Ok('\n'),
            same @ ('\\' | '"' | '[' | ']' | '-') => return Ok(same),
            other => return Err(format!("unknown escape \\{other}")),
        };
        let (code, rest) = self.rest.split_at_checked(digits).unwrap_or_default();
        let character = u32::from_str_radix(code, 16).ok().and_then(char::from_u32);
        character
            .inspect(|_| self.rest = rest)
            .ok_or_else(|| format!("expected a character as {digits} hexadecimal digits"))
    }

    fn number(&mut self, name: &'a str) -> Result<usize> {
        let next = self.numbers.len();
        let number = *self.numbers.entry(name).or_insert(next);
        if number < MOST_RULES { Ok(number) } else { Err(format!("more than {MOST_RULES} rules")) }
    }

    /// Passes spaces and comments, and returns the character after them.
    fn skip_space(&mut self, and_lines: bool) -> Option<char> {
        loop {
            self.take_while(|c| matches!(c, ' ' | '\t') || and_lines && matches!(c, '\r' | '\n'));
            if !self.eat("#") {
                return self.rest.chars().next();
            }
            self.take_while(|c| !matches!(c, '\r' | '\n'));
        }
    }

    fn next(&mut self) -> Result<char> {
        let mut characters = self.rest.chars();
        characters.next().inspect(|_| self.rest = characters.as_str()).ok_or_else(|| "unexpected end".into())
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        taken
    }
}

fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

fn check_nesting(depth: usize) -> Result<()> {
    if depth <= MOST_NESTING { Ok(()) } else { Err(format!("nesting past the limit of {MOST_NESTING} levels")) }
}

fn escaped(character: char) -> String {
    format!("\\x{{{:X}}}", u32::from(character))
}
