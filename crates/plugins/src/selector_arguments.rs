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
    match_expressions: Vec<OnLabel>,
    match_fields: Vec<OnName>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: Name,
    operator: Verb,
    #[serde(default)]
    values: Vec<Name>,
}

#[derive(Clone, Copy, Deserialize)]
enum Verb {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Deserialize)]
#[serde(try_from = "Expression")]
struct OnLabel(Requirement);

impl TryFrom<Expression> for OnLabel {
    type Error = &'static str;

    fn try_from(Expression { key, operator, values }: Expression) -> Result<Self, Self::Error> {
        let integer = || match values.as_slice() {
            [value] => value.parse().ok(),
            _ => None,
        };
        let one_integer = "Gt and Lt need exactly one value, an integer";
        let operator = match operator {
            Verb::In | Verb::NotIn if values.is_empty() => {
                return Err("In and NotIn need at least one value");
            }
            Verb::Exists | Verb::DoesNotExist if !values.is_empty() => {
                return Err("Exists and DoesNotExist take no values");
            }
            Verb::In => Operator::In(values),
            Verb::NotIn => Operator::NotIn(values),
            Verb::Exists => Operator::Exists,
            Verb::DoesNotExist => Operator::DoesNotExist,
            Verb::Gt => Operator::GreaterThan(integer().ok_or(one_integer)?),
            Verb::Lt => Operator::LessThan(integer().ok_or(one_integer)?),
        };
        Ok(Self(Requirement::new(key, operator)))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Expression")]
struct OnName(NameRequirement);

impl TryFrom<Expression> for OnName {
    type Error = &'static str;

    fn try_from(expression: Expression) -> Result<Self, Self::Error> {
        match (expression.key.as_str(), expression.operator, expression.values.as_slice()) {
            ("metadata.name", Verb::In, [name]) => Ok(Self(NameRequirement::Is(name.clone()))),
            ("metadata.name", Verb::NotIn, [name]) => Ok(Self(NameRequirement::IsNot(name.clone()))),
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
