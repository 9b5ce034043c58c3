//! Verdicts as JUnit's XML, with a suite for each file.

use super::Verdict;

pub fn junit(verdicts: &[Verdict]) -> String {
    let counts = |all: &[Verdict]| {
        format!(
            "tests=\"{}\" failures=\"{}\"",
            all.len(),
            all.iter().filter(|it| !it.failures.is_empty()).count()
        )
    };
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", counts(verdicts));
    for suite in verdicts.chunk_by(|a, b| a.file == b.file) {
        let file = escaped(&suite[0].file);
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", counts(suite));
        for verdict in suite {
            xml += &format!("    <testcase classname=\"{file}\" name=\"{}\">", escaped(&verdict.test));
            if let Some(first) = verdict.failures.first() {
                let all: Vec<String> = verdict.failures.iter().map(ToString::to_string).collect();
                xml += &format!(
                    "<failure message=\"expected {}\">{}</failure>",
                    escaped(&first.expected),
                    escaped(&all.join("\n"))
                );
            }
            xml += "</testcase>\n";
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

/// XML has no way to write most control characters.
fn escaped(text: &str) -> String {
    let text = text.replace(
        |it: char| (it.is_control() && it != '\n') || matches!(it, '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    );
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
