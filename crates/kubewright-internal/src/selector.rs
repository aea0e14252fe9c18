//! Label selectors in kubectl's syntax.

use std::collections::BTreeSet;

use kube::core::{Expression, Selector};

use crate::description::is_dns_subdomain;

pub fn parse(text: &str) -> Result<Selector, String> {
    let mut depth = 0_i32;
    let terms = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let terms = terms.map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|term| {
            expression(term).ok_or_else(|| {
                format!(
                    "`{term}` is not a label selector; write `key=value`, `key!=value`, `key in (a,b)`, `key` or `!key`"
                )
            })
        })
        .collect()
}

fn expression(term: &str) -> Option<Expression> {
    if let Some((left, values)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let (name, operator) = left.trim().split_once(char::is_whitespace)?;
        let values = values.split(',').map(value).collect::<Option<BTreeSet<_>>>()?;
        return match operator.trim() {
            "in" => Some(Expression::In(key(name)?, values)),
            "notin" => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, wanted)) = term.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(wanted)?));
    }
    if let Some((name, wanted)) = term.split_once("==").or_else(|| term.split_once('=')) {
        return Some(Expression::Equal(key(name)?, value(wanted)?));
    }
    match term.strip_prefix('!') {
        Some(name) => key(name).map(Expression::DoesNotExist),
        None => key(term).map(Expression::Exists),
    }
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    let (prefix, name) = text
        .split_once('/')
        .map_or((None, text), |(prefix, name)| (Some(prefix), name));
    (prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && value(name)? == name).then(|| text.to_owned())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    let punctuation = ['-', '_', '.'];
    let legal = text.len() <= 63
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(&c))
        && text.trim_matches(punctuation) == text;
    legal.then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectl_syntax_parses() {
        let selector = parse("a=b, x.io/c == d,e!=f,g in (h, i),j notin(k),l,!m").unwrap();
        assert_eq!(selector.to_string(), "a=b,x.io/c=d,e!=f,g in (h,i),j notin (k),l,!m");
    }

    #[test]
    fn mistakes_are_named() {
        for bad in ["a: b", "a in b", "=b", "a=b c", "a in (b", "A.io/b=c", "a=-b"] {
            assert!(parse(bad).unwrap_err().contains(bad), "{bad}");
        }
    }
}
