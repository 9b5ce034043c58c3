//! Verdicts as JUnit's XML, with a suite for each file.

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::Verdict;

pub fn junit(verdicts: &[Verdict]) -> Result<String, SerializeError> {
    let mut report = Report::new("cuelight");
    for verdicts in verdicts.chunk_by(|a, b| a.file == b.file) {
        let mut suite = TestSuite::new(&verdicts[0].file);
        suite.add_test_cases(verdicts.iter().map(test_case));
        report.add_test_suite(suite);
    }
    report.to_string()
}

fn test_case(verdict: &Verdict) -> TestCase {
    let mut status = TestCaseStatus::success();
    if let Some(first) = verdict.failures.first() {
        let all: Vec<String> = verdict.failures.iter().map(ToString::to_string).collect();
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(format!("expected {}", first.expected)).set_description(all.join("\n"));
    }
    let mut case = TestCase::new(&*verdict.test, status);
    case.set_classname(&verdict.file);
    case
}
