//! YuniKorn's quantities, names and access lists.

use std::num::NonZeroU32;

use bayplan_objects::Acl;
use bayplan_resources::{Limit, ResourceName};

use crate::field::{Field, Table};
use crate::partitions::resource_name;

/// Go reads any scalar as text, and cannot tell an empty one from an absent one.
pub(super) fn text<'a>(table: &mut Table<'a>, key: &'static str) -> Option<(&'a str, Field<'a>)> {
    let field = table.take(key)?;
    Some((field.spelling().filter(|text| !text.is_empty())?, field))
}

/// Zero is no cap.
pub(super) fn max_applications(table: &mut Table<'_>) -> Option<NonZeroU32> {
    let count = table.take("maxapplications")?.integer(0..=i64::MAX)?;
    NonZeroU32::new(count.try_into().unwrap_or(u32::MAX))
}

/// The resource that YuniKorn counts under `key`, if any.
pub(super) fn resource(key: &str, field: &Field<'_>) -> Option<ResourceName> {
    match key {
        "vcore" => Some(ResourceName::CPU),
        "cpu" => {
            field.warn("this has no effect, as in YuniKorn, which counts cpu as vcore; write vcore");
            None
        }
        _ => Some(resource_name(key, field)),
    }
}

/// A map of quantities; `None` if it has some and they are all zero, which YuniKorn takes for no map.
pub(super) fn resources(field: &Field<'_>) -> Option<Limit> {
    let entries = field.entries().unwrap_or_default();
    let (mut limit, mut zeros) = (Limit::empty(), 0);
    for (key, field) in &entries {
        let Some(units) = quantity(field, *key == "vcore") else { continue };
        zeros += usize::from(units == 0);
        if let Some(name) = resource(key, field) {
            limit.set(name, units.unsigned_abs().into());
        }
    }
    if entries.is_empty() { Some(Limit::NONE) } else { (zeros < entries.len()).then_some(limit) }
}

fn quantity(field: &Field<'_>, in_thousandths: bool) -> Option<i64> {
    const SUFFIXES: [(&str, &str); 7] =
        [("", ""), ("k", "Ki"), ("M", "Mi"), ("G", "Gi"), ("T", "Ti"), ("P", "Pi"), ("E", "Ei")];
    let text = field.spelling()?.trim();
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (suffix, unit) = (suffix.trim_start(), if in_thousandths { 1000 } else { 1 });
    let factor = (0..).zip(SUFFIXES).find_map(|(power, (decimal, binary))| match suffix {
        "m" if in_thousandths => Some(1),
        _ if suffix == decimal => Some(unit * 1000_i128.pow(power)),
        _ if suffix == binary => Some(unit * 1024_i128.pow(power)),
        _ => None,
    });
    let Some(factor) = factor.filter(|_| !digits.is_empty()) else {
        return field.expected(if in_thousandths {
            "a whole number of cores or of thousandths, such as 2 or 1500m"
        } else {
            "a whole number with an optional suffix: k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi or Ei"
        });
    };
    let units = digits.parse::<i128>().ok().and_then(|number| number.checked_mul(factor)?.try_into().ok());
    units.or_else(|| field.expected("a quantity that fits in 63 bits"))
}

/// What a name may hold after its first character, beside letters, digits, `_` and `-`.
#[derive(Clone, Copy)]
pub(super) struct NameRule {
    marks: &'static str,
    may_end_in_dollar: bool,
}

impl NameRule {
    pub(super) const USER: Self = Self { marks: ":#/.@", may_end_in_dollar: true };
    pub(super) const GROUP: Self = Self { marks: ":.", may_end_in_dollar: false };
    const USER_IN_ACL: Self = Self { marks: ".@", may_end_in_dollar: true };
    const GROUP_IN_ACL: Self = Self { marks: "", may_end_in_dollar: false };

    pub(super) fn allows(self, name: &str) -> bool {
        let name = name.strip_suffix('$').filter(|_| self.may_end_in_dollar).unwrap_or(name);
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c) || self.marks.contains(c))
    }

    pub(super) fn wanted(self) -> String {
        format!("a name that starts with a letter or _, and has only letters, digits and _-{}", self.marks)
    }
}

/// Whom `submitacl` and `adminacl` admit between them. The second grants nothing else.
pub(super) fn acl(table: &mut Table<'_>) -> Option<Acl> {
    let mut merged: Option<Acl> = None;
    for (text, field) in ["submitacl", "adminacl"].into_iter().filter_map(|key| text(table, key)) {
        let text = if text.trim() == "*" { "*" } else { text };
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        if groups.contains(' ') {
            field.expected::<()>(r#"users, one space and groups, as in "ada,bo staff,guests""#);
        }
        let acl = merged.get_or_insert_default();
        acl.users.extend(acl_names(users, NameRule::USER_IN_ACL, &field).map(Into::into));
        acl.groups.extend(acl_names(groups, NameRule::GROUP_IN_ACL, &field).map(Into::into));
    }
    merged
}

/// To keep a name that YuniKorn drops would let in someone whom it refuses.
fn acl_names<'a>(list: &'a str, rule: NameRule, field: &Field<'_>) -> impl Iterator<Item = &'a str> {
    list.split(',').filter(move |name| {
        let is_kept = list == "*" || rule.allows(name);
        if !is_kept && !name.is_empty() {
            field.warn(format!("{name:?} admits nobody, as in YuniKorn, which wants {}", rule.wanted()));
        }
        is_kept
    })
}
