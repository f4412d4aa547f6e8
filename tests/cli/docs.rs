//! The docs show real output. `TRYCMD=overwrite cargo test docs` brings them up to date.

#[test]
fn console_examples_are_true() {
    trycmd::TestCases::new().case("README.md").case("docs/*.md");
}
