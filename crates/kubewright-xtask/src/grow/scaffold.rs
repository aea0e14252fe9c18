//! The sources of new files. The template has copies of them, so they are written in the Liquid that both can read:
//! `{{name}}`, and `if` or `unless` on lines of their own, where the only condition is `namespaced`.

pub(super) const TYPE: &str = include_str!("../../assets/scaffold/type.txt");
pub(super) const TYPE_TEST: &str = include_str!("../../assets/scaffold/type_test.txt");
pub(super) const SAMPLE: &str = include_str!("../../assets/scaffold/sample.txt");
pub(super) const RECONCILER: &str = include_str!("../../assets/scaffold/reconciler.txt");
pub(super) const RECONCILER_TEST: &str = include_str!("../../assets/scaffold/reconciler_test.txt");
pub(super) const E2E_TEST: &str = include_str!("../../assets/scaffold/e2e_test.txt");
pub(super) const OUTSIDE_TYPE: &str = include_str!("../../assets/scaffold/outside_type.txt");
pub(super) const OUTSIDE_SAMPLE: &str = include_str!("../../assets/scaffold/outside_sample.txt");
pub(super) const OUTSIDE_RECONCILER: &str = include_str!("../../assets/scaffold/outside_reconciler.txt");
pub(super) const OUTSIDE_TEST: &str = include_str!("../../assets/scaffold/outside_test.txt");
pub(super) const CONTROLLER: &str = include_str!("../../assets/scaffold/controller.txt");
pub(super) const CONTROLLER_TEST: &str = include_str!("../../assets/scaffold/controller_test.txt");
pub(super) const WEBHOOK: &str = include_str!("../../assets/scaffold/webhook.txt");
pub(super) const WEBHOOK_TEST: &str = include_str!("../../assets/scaffold/webhook_test.txt");
pub(super) const CONVERSION: &str = include_str!("../../assets/scaffold/conversion.txt");
pub(super) const CONVERSION_TEST: &str = include_str!("../../assets/scaffold/conversion_test.txt");

pub(super) fn render(source: &str, namespaced: bool, variables: &[(&str, String)]) -> String {
    let mut text = String::new();
    let mut shown = true;
    for line in source.lines() {
        match line {
            "{%- if namespaced %}" => shown = namespaced,
            "{%- unless namespaced %}" => shown = !namespaced,
            "{%- else %}" => shown = !shown,
            "{%- endif %}" | "{%- endunless %}" => shown = true,
            _ if shown => text.extend([line, "\n"]),
            _ => {}
        }
    }
    variables.iter().fold(text, |text, (name, value)| {
        text.replace(&format!("{{{{{name}}}}}"), value)
    })
}
