//! Spells the dialect out in the base language, and has each value report its size.

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, ListExpr, LiteralValue, MapExpr, operators,
};
use std::collections::BTreeSet;

use super::functions::TYPES;
use super::macros::Macro;
use super::{METER, errors};

/// Evaluation recurses on the scheduling thread's stack.
const DEEPEST: usize = 48;

/// The parts of a timestamp. They are those in UTC, unless the call names a zone.
const TIME_GETTERS: [&str; 10] = [
    "getFullYear",
    "getMonth",
    "getDayOfYear",
    "getDayOfMonth",
    "getDate",
    "getDayOfWeek",
    "getHours",
    "getMinutes",
    "getSeconds",
    "getMilliseconds",
];

pub(super) struct Rewriter {
    pub(super) reads: Option<BTreeSet<String>>,
    /// Those in scope, other than `device`.
    variables: Vec<String>,
    /// The positions of those among them that stand for `device.attributes` or `device.capacity`.
    tables: Vec<usize>,
    depth: usize,
}

impl Rewriter {
    pub(super) fn new() -> Self {
        Self { reads: Some(BTreeSet::new()), variables: Vec::new(), tables: Vec::new(), depth: 0 }
    }

    pub(super) fn rewrite(&mut self, expression: IdedExpr) -> Result<IdedExpr, String> {
        if self.depth == DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
        self.depth += 1;
        let rewritten = self.rewrite_node(expression.expr);
        self.depth -= 1;
        rewritten
    }

    fn rewrite_node(&mut self, expr: Expr) -> Result<IdedExpr, String> {
        if let Some(name) = self.unbound_name(&expr) {
            let is_type = TYPES.contains(&name.as_str());
            return if is_type {
                Ok(call("@type", None, [literal(&name)]))
            } else {
                Err(errors::unknown(&name))
            };
        }
        Ok(match expr {
            Expr::Ident(name) if self.variables.contains(&name) => metered(node(Expr::Ident(name))),
            Expr::Ident(name) => {
                self.reads = None;
                metered(node(Expr::Ident(name)))
            }
            Expr::Literal(_) => node(expr),
            Expr::Select(select) if self.is_device(&select.operand) && !is_table(&select.field) => {
                node(Expr::Select(select))
            }
            // The interpreter's own selection gives false for anything but a map, even for an optional one.
            Expr::Select(select) => {
                let operands = [self.operand_of(*select.operand, &select.field)?, literal(&select.field)];
                if select.test {
                    call("hasValue", Some(call(operators::OPT_INDEX, None, operands)), [])
                } else {
                    call(operators::INDEX, None, operands)
                }
            }
            Expr::Call(inner) => self.rewrite_call(inner)?,
            Expr::List(mut list) => {
                list.elements = self.rewrite_all(list.elements)?;
                metered(node(Expr::List(list)))
            }
            Expr::Map(mut map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else {
                        return Err("it has a message".to_owned());
                    };
                    entry.key = self.rewrite(std::mem::take(&mut entry.key))?;
                    entry.value = self.rewrite(std::mem::take(&mut entry.value))?;
                }
                metered(node(Expr::Map(map)))
            }
            Expr::Comprehension(inner) => self.rewrite_loop(*inner)?,
            Expr::Struct(_) | Expr::Unspecified => {
                return Err("it has a message, which no device has".to_owned());
            }
        })
    }

    fn rewrite_all(&mut self, all: Vec<IdedExpr>) -> Result<Vec<IdedExpr>, String> {
        all.into_iter().map(|expression| self.rewrite(expression)).collect()
    }

    fn rewrite_call(&mut self, mut invocation: CallExpr) -> Result<IdedExpr, String> {
        let namespace = invocation
            .target
            .as_ref()
            .and_then(|target| if let Expr::Ident(name) = &target.expr { Some(name.as_str()) } else { None });
        match (namespace, invocation.func_name.as_str(), &mut invocation.args[..]) {
            (Some("cel"), "bind", [IdedExpr { expr: Expr::Ident(name), .. }, value, body]) => {
                return self.rewrite_bind(std::mem::take(name), std::mem::take(value), std::mem::take(body));
            }
            (_, operators::INDEX, [table, domain]) if self.is_table(table) => {
                self.reads = None;
                return self.domain(std::mem::take(table), std::mem::take(domain));
            }
            (_, name @ (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT), [operand, key])
                if let Expr::Literal(LiteralValue::String(field)) = &key.expr =>
            {
                // The interpreter's own `.?` fails on a missing field.
                let name = if name == operators::INDEX { name } else { operators::OPT_INDEX };
                let operand = self.operand_of(std::mem::take(operand), field.inner())?;
                return Ok(call(name, None, [operand, std::mem::take(key)]));
            }
            _ => {}
        }
        if let Some(kind) = Macro::named(&invocation.func_name)
            && let Some(range) = invocation.target.take()
        {
            return self.rewrite_macro(kind, &invocation.func_name, *range, invocation.args);
        }
        invocation.target = match invocation.target {
            // A namespace, as in `sets.contains`.
            Some(target)
                if matches!(target.expr, Expr::Ident(_)) && self.unbound_name(&target.expr).is_some() =>
            {
                Some(target)
            }
            target => target.map(|target| self.rewrite(*target).map(Box::new)).transpose()?,
        };
        invocation.args = self.rewrite_all(invocation.args)?;
        redirect(&mut invocation);
        // `kube_cel` gives a format or null, where Kubernetes gives an optional.
        let lacks_optional = invocation.func_name == "named";
        let value = metered(node(Expr::Call(invocation)));
        Ok(if lacks_optional { call("optional.ofNonZeroValue", None, [value]) } else { value })
    }

    /// `cel.bind` is a loop over nothing, whose accumulator is the variable.
    fn rewrite_bind(&mut self, name: String, value: IdedExpr, body: IdedExpr) -> Result<IdedExpr, String> {
        let (is_table, position) = (self.is_table(&value), self.variables.len());
        let value = self.rewrite(value)?;
        self.variables.push(name.clone());
        self.tables.extend(is_table.then_some(position));
        let result = self.rewrite(body)?;
        self.variables.pop();
        self.tables.retain(|table| *table != position);
        Ok(node(Expr::Comprehension(Box::new(ComprehensionExpr {
            iter_range: node(Expr::List(ListExpr::new(Vec::new()))),
            iter_var: "#unused".to_owned(),
            iter_var2: None,
            accu_var: name,
            accu_init: call("@bound", None, [value]),
            loop_cond: literal(""),
            loop_step: literal(""),
            result,
        }))))
    }

    fn rewrite_macro(
        &mut self,
        kind: Macro,
        name: &str,
        range: IdedExpr,
        mut arguments: Vec<IdedExpr>,
    ) -> Result<IdedExpr, String> {
        let misuse = || format!("{name}() takes the names of its variables, and then an expression");
        let expressions = arguments.split_off(kind.variables(arguments.len()).ok_or_else(misuse)?);
        let (range, outer) = (self.rewrite(range)?, self.variables.len());
        for variable in &arguments {
            let Expr::Ident(variable) = &variable.expr else { return Err(misuse()) };
            self.variables.push(variable.clone());
        }
        let mut expressions = self.rewrite_all(expressions)?;
        self.variables.truncate(outer);
        let (body, second) = (expressions.pop().ok_or_else(misuse)?, arguments.pop().ok_or_else(misuse)?);
        let filter = expressions.pop().unwrap_or(node(Expr::Literal(LiteralValue::Boolean(true.into()))));
        let arguments = [range, arguments.pop().unwrap_or_default(), second, metered(filter), metered(body)];
        Ok(metered(call(&format!("@{name}"), None, arguments)))
    }

    fn rewrite_loop(&mut self, mut comprehension: ComprehensionExpr) -> Result<IdedExpr, String> {
        // The parser has expanded `all` or `exists`, into a loop that would end at the first error.
        if let Expr::Call(CallExpr { func_name, args, .. }) = &mut comprehension.loop_step.expr
            && let (operator @ (operators::LOGICAL_AND | operators::LOGICAL_OR), [_, condition]) =
                (func_name.as_str(), &mut args[..])
        {
            let (kind, name) = if operator == operators::LOGICAL_AND {
                (Macro::All, "all")
            } else {
                (Macro::Exists, "exists")
            };
            let arguments = vec![node(Expr::Ident(comprehension.iter_var)), std::mem::take(condition)];
            return self.rewrite_macro(kind, name, comprehension.iter_range, arguments);
        }
        comprehension.iter_range = call("@ordered", None, [self.rewrite(comprehension.iter_range)?]);
        comprehension.accu_init = self.rewrite(comprehension.accu_init)?;
        let outer = self.variables.len();
        self.variables.extend(
            [comprehension.iter_var.clone(), comprehension.accu_var.clone()]
                .into_iter()
                .chain(comprehension.iter_var2.clone()),
        );
        comprehension.loop_cond = metered(self.rewrite(comprehension.loop_cond)?);
        comprehension.loop_step = self.rewrite(comprehension.loop_step)?;
        comprehension.result = self.rewrite(comprehension.result)?;
        self.variables.truncate(outer);
        Ok(node(Expr::Comprehension(Box::new(comprehension))))
    }

    /// Rewrites something of which `field` is read.
    fn operand_of(&mut self, mut operand: IdedExpr, field: &str) -> Result<IdedExpr, String> {
        if let Expr::Call(CallExpr { func_name, args, .. }) = &mut operand.expr
            && let (operators::INDEX, [table, domain]) = (func_name.as_str(), &mut args[..])
            && self.is_table(table)
        {
            self.reads.iter_mut().for_each(|reads| _ = reads.insert(field.to_owned()));
            return self.domain(std::mem::take(table), std::mem::take(domain));
        }
        self.rewrite(operand)
    }

    /// A domain in which the device has nothing is an empty map.
    fn domain(&mut self, table: IdedExpr, domain: IdedExpr) -> Result<IdedExpr, String> {
        let found = call(operators::OPT_INDEX, None, [table, self.rewrite(domain)?]);
        Ok(metered(call("orValue", Some(found), [node(Expr::Map(MapExpr::default()))])))
    }

    /// A name such as `int` or `net.IP`, which does not begin with a variable.
    fn unbound_name(&self, expr: &Expr) -> Option<String> {
        match expr {
            Expr::Ident(name) if name != "device" && !self.variables.contains(name) => Some(name.clone()),
            Expr::Select(select) => Some(self.unbound_name(&select.operand.expr)? + "." + &select.field),
            _ => None,
        }
    }

    fn is_device(&self, expression: &IdedExpr) -> bool {
        matches!(&expression.expr, Expr::Ident(name) if name == "device" && !self.variables.contains(name))
    }

    fn is_table(&self, expression: &IdedExpr) -> bool {
        match &expression.expr {
            Expr::Select(select) => {
                !select.test && is_table(&select.field) && self.is_device(&select.operand)
            }
            Expr::Ident(name) => {
                let position = self.variables.iter().rposition(|variable| variable == name);
                position.is_some_and(|position| self.tables.contains(&position))
            }
            _ => false,
        }
    }
}

/// Sends a call, or one of its operands, to one of our own [functions](super::functions).
fn redirect(CallExpr { func_name, target, args }: &mut CallExpr) {
    match (func_name.as_str(), target.as_deref_mut(), &mut args[..]) {
        (operators::EQUALS, ..) => "@equals".clone_into(func_name),
        (operators::NOT_EQUALS, ..) => "@differs".clone_into(func_name),
        (operators::IN, ..) => "@isIn".clone_into(func_name),
        ("matches" | "find" | "findAll" | "size", ..) => {
            args.splice(..0, target.take().map(|target| *target));
            if func_name == "findAll" && args.len() == 2 {
                args.push(node(Expr::Literal(LiteralValue::Int((-1).into()))));
            }
            func_name.insert(0, '@');
        }
        (name @ "format", Some(operand), _) | (name @ ("int" | "string" | "semver"), None, [operand, ..]) => {
            *operand = call(&format!("@{name}"), None, [std::mem::take(operand)]);
        }
        (name, Some(time), [] | [_]) if TIME_GETTERS.contains(&name) => {
            *time =
                call("@inZone", None, [std::mem::take(time), args.pop().unwrap_or_else(|| literal("UTC"))]);
        }
        _ => {}
    }
}

fn is_table(field: &str) -> bool {
    matches!(field, "attributes" | "capacity")
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

pub(super) fn literal(text: &str) -> IdedExpr {
    node(Expr::Literal(LiteralValue::String(text.into())))
}

pub(super) fn call<const N: usize>(
    function: &str,
    target: Option<IdedExpr>,
    args: [IdedExpr; N],
) -> IdedExpr {
    node(Expr::Call(CallExpr {
        func_name: function.to_owned(),
        target: target.map(Box::new),
        args: args.into(),
    }))
}

fn metered(value: IdedExpr) -> IdedExpr {
    call(METER, None, [value])
}
