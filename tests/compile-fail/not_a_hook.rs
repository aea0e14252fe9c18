//~ `Rules` is not a validator
//~ `Rules` is not a mutator
struct Rules;

fn register(operator: kubewright::Operator) -> kubewright::Operator {
    operator.validator(Rules).mutator(Rules)
}
