//! The shell variables in a Feature's option, which configurations rely on the reference CLI to
//! expand.

/// A word for `sh` in which `$NAME`, `${NAME}` and `${NAME:-default}` expand. All else stays text.
pub fn expanding_word(value: &str) -> String {
    let literal = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let (mut word, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once('$') {
        let bare = after
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(after.len());
        let braced = after
            .strip_prefix('{')
            .and_then(|inner| inner.split_once('}'));
        let (inside, next) = braced.unwrap_or_else(|| after.split_at(bare));
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if let Some(before) = before.strip_suffix('\\').or((!is_name).then_some(before)) {
            word += &literal(&format!("{before}$"));
            rest = after;
        } else {
            word += &format!("{}${{{name}:-{}}}", literal(before), literal(default));
            rest = next;
        }
    }
    word + &literal(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_and_commands_do_not_run() {
        let kept = r#"$(echo no) `echo no` ${A/x/$(echo no)} $1 $$ it's "q" \n $"#;
        for (value, seen) in [
            ("$A/${A}b", "x  */x  *b"),
            (r"<$UNSET> ${UNSET:-$(d) '} \$A", "<> $(d) ' $A"),
            (kept, kept),
        ] {
            let script = format!("set -u; V={}; printf %s \"$V\"", expanding_word(value));
            let output = std::process::Command::new("/bin/sh")
                .args(["-c", &script])
                .env("A", "x  *")
                .output()
                .unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), seen);
        }
    }
}
