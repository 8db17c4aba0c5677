//! What a shell would make of a command line.

/// Outside quotes, each of these ends a command or redirects it.
const OPERATORS: [char; 7] = [';', '&', '|', '<', '>', '(', ')'];
/// These substitute even within double quotes, or start another line.
const SUBSTITUTIONS: [char; 4] = ['$', '`', '\n', '\r'];
/// `cmd.exe` knows no single quotes, and has substitutions of its own.
const SPECIAL_ON_WINDOWS: [char; 7] = ['&', '|', '<', '>', '%', '^', '!'];

/// Whether it is at most one command, with no substitution and no redirection.
pub fn is_single(line: &str) -> bool {
    if line.contains(SUBSTITUTIONS) || (cfg!(windows) && line.contains(SPECIAL_ON_WINDOWS)) {
        return false;
    }
    if !line.contains(OPERATORS) {
        return true;
    }
    // A space in place of an operator leaves the words as they are only if that operator is quoted.
    let blanked = |text: &str| text.replace(OPERATORS, " ");
    let Some(words) = shlex::split(line) else {
        return false;
    };
    let words = words.iter().map(|word| blanked(word)).collect();
    shlex::split(&blanked(line)) == Some(words)
}

/// Every stretch that could be a command, even within quotes, with its words unquoted and one space apart.
pub fn possible_commands(line: &str) -> Vec<String> {
    let bare = line.replace("\\\n", "").replace(['\'', '"', '\\'], "");
    let stretches = bare.split(|c| OPERATORS.contains(&c) || matches!(c, '`' | '\n' | '\r'));
    let tidy = |stretch: &str| stretch.split_whitespace().collect::<Vec<_>>().join(" ");
    stretches.map(tidy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_command_is_found_unless_it_is_quoted() {
        let double = [
            "ls; rm x",
            "ls&&rm x",
            "ls | sh",
            "ls & rm x",
            "ls\nrm x",
            "ls $(rm x)",
            "ls \"`rm x`\"",
            "ls > x",
            "ls <(rm x)",
            "ls \\'; rm x #'",
            "ls a#; rm x",
            "ls ;#",
            "ls '; rm x",
        ];
        assert_eq!(double.into_iter().find(|line| is_single(line)), None);
        let single = [
            "ls -l",
            "it's fine",
            "git commit -m 'a; b (c)'",
            r"find . \;",
        ];
        assert_eq!(single.into_iter().find(|line| !is_single(line)), None);
    }

    #[cfg(unix)]
    proptest::proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn the_real_shell_runs_nothing_more_for_a_single_command(
            pieces in proptest::collection::vec(r##"( |;|&&|\||'|"|\\|#|\(|\)|a| echo leaked)"##, 1..9),
        ) {
            let line = format!(": {}", pieces.concat());
            if is_single(&line) {
                let output = std::process::Command::new("sh").args(["-c", &line]).output().unwrap();
                assert!(output.stdout.is_empty(), "{line}");
            }
        }
    }
}
