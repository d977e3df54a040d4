//! Node selectors as kube-scheduler's plugin arguments spell them.

use bayplan_framework::model::{
    Name, NameRequirement, NodeAffinity, NodeSelectorTerm, Operator, Requirement, Weighted,
};
use serde::Deserialize;

use crate::bounded::Bounded;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Affinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Selector>,
    #[serde(default, rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Preference>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Selector {
    node_selector_terms: Vec<Term>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Preference {
    weight: Bounded<0, 100>,
    preference: Term,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<LabelExpression>,
    match_fields: Vec<FieldExpression>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: Name,
    operator: OperatorArgument,
    #[serde(default)]
    values: Vec<Name>,
}

#[derive(Clone, Copy, Deserialize)]
enum OperatorArgument {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Deserialize)]
#[serde(try_from = "Expression")]
struct LabelExpression(Requirement);

impl TryFrom<Expression> for LabelExpression {
    type Error = &'static str;

    fn try_from(Expression { key, operator, values }: Expression) -> Result<Self, Self::Error> {
        let integer = || match values.as_slice() {
            [value] => value.parse().ok(),
            _ => None,
        };
        let one_integer = "Gt and Lt need exactly one value, an integer";
        let operator = match operator {
            OperatorArgument::In | OperatorArgument::NotIn if values.is_empty() => {
                return Err("In and NotIn need at least one value");
            }
            OperatorArgument::Exists | OperatorArgument::DoesNotExist if !values.is_empty() => {
                return Err("Exists and DoesNotExist take no values");
            }
            OperatorArgument::In => Operator::In(values),
            OperatorArgument::NotIn => Operator::NotIn(values),
            OperatorArgument::Exists => Operator::Exists,
            OperatorArgument::DoesNotExist => Operator::DoesNotExist,
            OperatorArgument::Gt => Operator::GreaterThan(integer().ok_or(one_integer)?),
            OperatorArgument::Lt => Operator::LessThan(integer().ok_or(one_integer)?),
        };
        Ok(Self(Requirement::new(key, operator)))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Expression")]
struct FieldExpression(NameRequirement);

impl TryFrom<Expression> for FieldExpression {
    type Error = &'static str;

    fn try_from(expression: Expression) -> Result<Self, Self::Error> {
        match (expression.key.as_str(), expression.operator, expression.values.as_slice()) {
            ("metadata.name", OperatorArgument::In, [name]) => Ok(Self(NameRequirement::Is(name.clone()))),
            ("metadata.name", OperatorArgument::NotIn, [name]) => {
                Ok(Self(NameRequirement::IsNot(name.clone())))
            }
            _ => Err("a field is matched by the key metadata.name, In or NotIn, and exactly one value"),
        }
    }
}

impl From<Term> for NodeSelectorTerm {
    fn from(term: Term) -> Self {
        Self {
            labels: term.match_expressions.into_iter().map(|expression| expression.0).collect(),
            names: term.match_fields.into_iter().map(|field| field.0).collect(),
        }
    }
}

impl From<Affinity> for NodeAffinity {
    fn from(Affinity { required, preferred }: Affinity) -> Self {
        let weighted = |argument: Preference| Weighted {
            weight: argument.weight.get(),
            term: argument.preference.into(),
        };
        let mut affinity = Self::default();
        affinity.required =
            required.map(|selector| selector.node_selector_terms.into_iter().map(Into::into).collect());
        affinity.preferred = preferred.into_iter().map(weighted).collect();
        affinity
    }
}
